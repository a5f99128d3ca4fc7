"""Renders manifests from the segment index (`domain/segments.py`).

No manifest is stored. The API calls `hls` for each request, and for the copies in a job's ZIP. The
functions here are pure.
"""
