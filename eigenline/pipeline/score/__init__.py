"""The second pass, which scores and checks every row."""
