"""What a fit leaves behind, and what new rows are held against."""
