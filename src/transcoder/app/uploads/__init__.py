"""Storing an input as it arrives, in one request or in resumable pieces."""
