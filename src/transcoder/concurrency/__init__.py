"""Async building blocks: retries with back-off, single-flight reads, subprocesses, task groups."""
