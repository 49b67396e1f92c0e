"""The processes behind `eigenline up`, and the Prefect API that a single command starts for itself."""
