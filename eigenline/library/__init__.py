"""Eigenline from Python, with no server and no home folder."""
