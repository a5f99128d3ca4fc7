"""Periodic background tasks, which `schedule` runs. Each pass is idempotent."""
