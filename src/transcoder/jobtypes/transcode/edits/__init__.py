"""Edits of the picture that apply to every output: their request fields, checks and planning."""
