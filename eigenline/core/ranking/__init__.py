"""Ranks with ties, their uncertainty, and composite indices."""
