"""Files to blocks of numbers. `table.open_table` is the way in; parsing itself is left to the libraries."""
