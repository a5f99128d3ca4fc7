"""The parts of a job's result that describe the source: `source_info` and `corrections`.

`steps/result.py` puts them together with each output's own entry.
"""
