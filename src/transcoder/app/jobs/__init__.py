"""A job's life cycle: submit, read, cancel, retry, delete, final states and webhooks."""
