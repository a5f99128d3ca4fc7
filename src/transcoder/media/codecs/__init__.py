"""Encoder settings. `audio` and `video` turn an encoding into FFmpeg output options."""
