"""Runs FFmpeg and ffprobe through `Runner`, and opens every input through `MediaInput`."""
