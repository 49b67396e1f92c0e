"""The steps of a comparison of reducers."""

from functools import partial

from eigenline.core.scaling import Scaling
from eigenline.pipeline import comparison, scoring
from eigenline.pipeline.comparison import Entry, Limits
from eigenline.pipeline.prediction import Problem, pose
from eigenline.pipeline.validation import Checked
from eigenline.progress import progress
from eigenline.schemas.settings import Settings
from eigenline.sinks.folder import Stage
from eigenline.sources.visiting import Visitor
from eigenline.tasks.step import step


@step("dealing the folds")
def deal_folds(checked: Checked, settings: Settings) -> tuple[Problem, Limits]:
    problem = pose(checked.features, settings)
    return problem, comparison.limits_for(problem, settings)


@step("comparing")
def try_method(
    method: str, checked: Checked, scaling: Scaling, problem: Problem, limits: Limits, budget: float
) -> Entry:
    progress.begin(f"trying {method}")
    return comparison.enter(method, problem, limits, scaling, checked.columns.features, budget)


@step("writing the reduced tables", retry=True)
def write_reduced(entries: list[Entry], checked: Checked, scaling: Scaling, stage: Stage, visitor: Visitor) -> None:
    for entry in entries:
        reduce = partial(comparison.reduced, entry, scaling)
        scoring.write_derived(checked, entry.names, reduce, f"reduced/{entry.facts['name']}.parquet", stage, visitor)
