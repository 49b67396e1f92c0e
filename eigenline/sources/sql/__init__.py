"""PostgreSQL and SQLite. `database.Database` is the way in, and `reading.take_snapshot` gets a table's rows."""
