"""The built-in job types. They plan and run tasks, and never touch the database."""
