"""Holding a table against its past: flagged rows, episodes and the watch's verdict."""
