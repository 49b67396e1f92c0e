"""The watch: tonight against what recent nights really did. Arrays and column names in, typed findings out."""
