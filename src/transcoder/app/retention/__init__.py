"""Removing data. `expire` marks old rows, `sweep` deletes their files, and `orphans` compares
storage with the database. `worker.maintenance` runs them periodically, and a backup puts a `hold`
on them."""
