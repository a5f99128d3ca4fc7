"""Finds or installs programs, and runs the private Postgres and Redis."""
