"""The steps of a run as plain functions, from settings and tables to results. The Prefect tasks wrap these."""
