"""A self-hosted video service."""
