"""Filling gaps, and the covariance of rows that have them."""
