"""Sources and results, as immutable files by key. `backends.open_storage` returns a `Storage` for a
directory, S3 or the API. `VerifiedStorage` checks that it is this database's store, and
`relay` serves its files to child processes."""
