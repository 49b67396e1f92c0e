"""Prefect's secret blocks, for the commands that run no flow."""

from eigenline.runtime import startup


def read_secret(name: str) -> str:
    """Return the value of a Prefect secret block. Prefect's API runs only for as long as this takes."""
    with startup.prefect_api():
        from eigenline.tasks import databases

        return databases.read_secret(name)
