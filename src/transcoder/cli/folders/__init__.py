"""`submit FOLDER`. `run.py` shows how the parts fit together."""
