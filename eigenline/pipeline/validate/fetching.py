"""The step before the first pass, for a table that is in a database."""

import hashlib
from collections.abc import Sequence
from typing import Any

from eigenline.errors import InputError, SetupError, option
from eigenline.pipeline.validate.validation import Checked
from eigenline.schemas.settings import Settings
from eigenline.schemas.urls import is_database
from eigenline.sources.snapshot import Snapshot
from eigenline.sources.sql.database import Database, Secrets, no_secrets
from eigenline.sources.sql.reading import take_snapshot


def is_in_a_database(origin: Any, settings: Settings) -> bool:
    """Return whether the origin is a database: by its URL, or as the settings name a table or a query."""
    return isinstance(origin, list | tuple) and bool(settings.table or settings.query or any(map(is_database, origin)))


def fetch(
    paths: Sequence[str], settings: Settings, secrets: Secrets = no_secrets, folder: str = "", shared: bool = False
) -> Snapshot:
    """Return the rows of the table or query that the settings name, kept in ``folder`` for the passes to come."""
    if len(paths) > 1:
        raise SetupError(f"A database is read by itself. Give one URL, and join tables in {option('query')}.")
    order = settings.time if settings.lags else ""  # a table's rows have no order of their own
    snapshot = take_snapshot(
        Database(paths[0], secrets), settings.table, settings.query, order_by=order, folder=folder, shared=shared
    )
    if not snapshot.rows:
        raise InputError(
            f"{snapshot.origin.where} has no rows. Check {'its conditions' if settings.query else 'that it is loaded'}."
        )
    return snapshot


def input_name(checked: Checked) -> str:
    """Return the name that tells this input's rows from another's in a table of scores.

    A frame has only its content to go by.
    """
    content = repr((checked.stats.names, checked.rows, checked.stats.digest.mean.value.tolist()))
    return ", ".join(checked.table.inputs) or f"frame {hashlib.sha256(content.encode()).hexdigest()[:12]}"
