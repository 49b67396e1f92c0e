"""Is this night unusual? A night is reduced to metrics, and one rule holds each against its own past.

`metrics` has the table of what is measured, `rule` the rule, and `judging` a night's way through both. The tuned
numbers stand in that table and in `tuning`.
"""
