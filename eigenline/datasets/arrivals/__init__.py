"""Which rows are which night, whichever way they arrive.

A front (`inbox`, `table`) reads the sources that have changed. `periods` files their rows under a series and a period,
and `merging` makes one set of rows of all that a period has received. A period whose fingerprint is not that of its
last night is `pending`, as a `batch`.
"""
