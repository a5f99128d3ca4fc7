"""A task's transitions, which a worker calls: `claim`, and then `finish` or `fail`.
`lost_files` answers the failure of a task whose job has lost what it saved."""
