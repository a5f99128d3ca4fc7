"""Builds the filter graphs that an encode passes to FFmpeg. Nothing here starts a process."""
