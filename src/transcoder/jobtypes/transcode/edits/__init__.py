"""Edits that apply to every output: their request fields and checks."""
