"""Users' still images. `read` has a confined child, `__main__`, decode them to raw pixels."""
