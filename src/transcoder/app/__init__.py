"""Use cases, as plain functions that `api` and `worker` call. Each opens its own transaction,
unless it takes a `UnitOfWork`. `Services` bundles their dependencies."""
