"""Runs tasks. In each of the `Slots`, `Fetcher` claims a task and `TaskRunner` runs it, while
`Leases` renews the claim. `maintenance` has the periodic background work."""
