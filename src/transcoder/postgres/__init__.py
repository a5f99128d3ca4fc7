"""Tables, repositories and the unit of work. Postgres is the only truth."""
