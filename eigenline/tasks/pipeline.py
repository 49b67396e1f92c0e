"""The pipeline's steps as Prefect tasks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from eigenline.pipeline.analysis import Analysis
from eigenline.schemas.settings import Settings
from eigenline.sinks.folder import Stage
from eigenline.sinks.parts import Spool
from eigenline.sources.visiting import visitor_for
from eigenline.tasks.databases import read_secret
from eigenline.tasks.step import step

# For each step of `pipeline.analysis`: what the terminal says meanwhile, and whether it reads files and may be retried.
STEPS = {
    "fetch": ("reading the database", True),
    "validate": ("reading and validating", True),
    "standardize": ("standardizing", True),
    "decompose": ("decomposing", True),
    "choose_k": ("choosing k", False),
    "calibrate": ("setting signs and limits", False),
    "score": ("scoring", True),
    "rank": ("ranking", False),
    "watch": ("checking rows", False),
}


def as_task(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    return step(*STEPS[name], name=name)(function)


@contextmanager
def analysis_in_tasks(origin: Any, settings: Settings, stage: Stage, **options: Any) -> Iterator[Analysis]:
    """An analysis whose steps are tasks, on the cluster that the settings name, with its rows spooled in the stage."""
    with visitor_for(settings.dask) as visitor:
        spool = Spool.in_stage(stage, visitor)
        yield Analysis(origin, settings, visitor=visitor, spool=spool, runner=as_task, secrets=read_secret, **options)
