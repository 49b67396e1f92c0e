"""Everything between a user's column and a number in the matrix."""
