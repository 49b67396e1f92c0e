"""Odd rows and changed nights, measured against a frozen fit."""
