"""Probing, building FFmpeg commands, running them and checking what they wrote."""
