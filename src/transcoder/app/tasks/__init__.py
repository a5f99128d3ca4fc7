"""A task's transitions, which a worker calls: `claim`, and then `finish` or `fail`."""
