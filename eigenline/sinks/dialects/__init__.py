"""What each database needs in order to take scores. `sinks/sql.py` picks the writer by the URL's scheme."""
