"""What a column is: decided once from its values, and then read by that decision."""
