"""Thin Prefect tasks, one for each step of the pipeline. The work itself is in `analysis` and `core`."""
