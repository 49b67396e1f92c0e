"""The steps from a table to its scores, ranks and verdict, as plain functions."""
