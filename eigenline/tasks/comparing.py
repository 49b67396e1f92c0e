"""The steps of a comparison of reducers."""

from functools import partial

from eigenline.analysis import comparison, scoring
from eigenline.analysis.comparison import Entry, Limits
from eigenline.analysis.prediction import Problem, pose
from eigenline.analysis.validation import Checked
from eigenline.analysis.visiting import Visitor
from eigenline.core.scaling import Scaling
from eigenline.progress import progress
from eigenline.schemas.settings import Settings
from eigenline.store.result import Stage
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
