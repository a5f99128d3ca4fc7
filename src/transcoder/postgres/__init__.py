"""The source of truth. `Database.unit_of_work` opens a transaction and gives the repositories,
which run plain SQL through `engine`. The schema is in `migrations/`."""
