"""What `doctor` checks: a module for each subject, and their table in `checks`."""
