"""Findings as plain sentences, and as the summary holds them."""
