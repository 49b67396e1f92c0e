"""Reading a table once: which columns are features, their statistics, and every fault."""
