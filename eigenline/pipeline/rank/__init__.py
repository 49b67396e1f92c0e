"""Ranks, their intervals, and each row's move since the night before."""
