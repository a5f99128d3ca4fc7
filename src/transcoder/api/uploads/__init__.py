"""Resumable uploads. `tus` implements the protocol, and `routes` mounts it."""
