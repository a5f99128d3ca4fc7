"""Backing up an installation to a directory, and restoring it.

`create` takes one snapshot of the database, and `copying` then copies the files that it names.
`restore` checks a backup, or loads it. `format` says what is stored, and `directory` where.
"""
