"""Pure planning: from stream info and a request to the queue's steps.

`planner` makes the `job` plan, and has each output say which `renditions` it needs. `graph` turns
those into steps, at the boundaries that `chunking` chooses. `copying` says what needs no encode.
"""
