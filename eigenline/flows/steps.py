"""The pipeline as every one of our flows runs it, with the tasks that users put in their own."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from eigenline.pipeline.analysis import Analysis
from eigenline.schemas.settings import Settings
from eigenline.sinks.folder import Stage
from eigenline.sinks.parts import Spool
from eigenline.sources.visiting import visitor_for
from eigenline.tasks import choose_k, decompose, rank, score, standardize, validate
from eigenline.tasks.databases import read_secret


def take_steps(analysis: Analysis) -> None:
    """Complete an analysis, with a task for each step."""
    table = validate(analysis)
    spectrum = decompose(standardize(table))
    model = choose_k(spectrum)
    rank(score(model, table))


@contextmanager
def analysis_in(stage: Stage, origin: Any, settings: Settings, **options: Any) -> Iterator[Analysis]:
    """Yield an analysis that is yet to start, on the cluster that the settings name, with its spool in the stage."""
    with visitor_for(settings.dask) as visitor:
        spool = Spool.in_stage(stage, visitor)
        yield Analysis(origin, settings, visitor=visitor, spool=spool, secrets=read_secret, **options)
