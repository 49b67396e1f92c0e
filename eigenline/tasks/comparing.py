"""The steps of a comparison of reducers."""

from functools import partial

from eigenline.core.rules import parse_request
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.predict import comparison
from eigenline.pipeline.predict.comparison import Limits, MethodResult
from eigenline.pipeline.predict.prediction import CrossValidation, Question, make_folds
from eigenline.pipeline.score import scoring
from eigenline.prepare.preparation import Preparation
from eigenline.progress import progress
from eigenline.sinks.folder import Stage
from eigenline.sinks.parts import assemble
from eigenline.tasks.step import step


@step("dealing the folds")
def deal_folds(analysis: Analysis) -> tuple[CrossValidation, Limits]:
    """Return the cross-validation that all the methods share, and the values of k to try."""
    question = Question.of(analysis.settings, analysis.checked.table.read_options)
    problem = make_folds(analysis.checked.stats, analysis.preparation, question)
    return problem, comparison.limits_for(problem, parse_request(analysis.settings.k))


@step("comparing")
def try_method(
    method: str, preparation: Preparation, problem: CrossValidation, limits: Limits, budget: float
) -> MethodResult:
    """Return one method's held-out result, in about ``budget`` seconds if it is a slow one."""
    progress.begin(f"trying {method}")
    return comparison.evaluate_method(method, problem, limits, preparation, budget)


@step("writing the reduced tables", retry=True)
def write_reduced(entries: list[MethodResult], analysis: Analysis, stage: Stage) -> None:
    """Write each method's reduced table of all rows, as reduced/METHOD.parquet in the stage."""
    checked, visitor = analysis.checked, analysis.visitor
    for entry in entries:
        reduce = partial(comparison.reduced, entry, analysis.preparation)
        parts = scoring.derive(checked, entry.names, reduce, analysis.spool, visitor)
        assemble(parts, f"reduced/{entry.facts['name']}.parquet", stage, visitor)
