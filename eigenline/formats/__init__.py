"""What is on disk, by version and by its own keys. No format is a pickle."""
