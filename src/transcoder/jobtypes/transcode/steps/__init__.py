"""The functions that the queue runs, one module for each kind of step.

`plan` uses `probe`, and returns the graph of `chunk`, `audio`, `package` and `result` steps.
"""
