"""The pipeline that `run`, `apply` and every night go through."""

from collections.abc import Callable

from eigenline.datasets.references import Standard
from eigenline.pipeline import parts
from eigenline.pipeline.moves import Previous
from eigenline.pipeline.outcome import Outcome
from eigenline.pipeline.validation import Expectation
from eigenline.prepare.stats import TableStats
from eigenline.report.summary import Summary, of_outcome
from eigenline.schemas.settings import Check, Settings
from eigenline.sources.visiting import visitor_for
from eigenline.tasks import pipeline as steps
from eigenline.tasks.publishing import Record


def reduce_table(
    paths: list[str],
    settings: Settings,
    record: Record,
    standard: Standard | None = None,
    checks: dict[str, Check] | None = None,
    key: str = "",
    previous: Callable[[TableStats], Previous | None] = lambda tonight: None,
    reconstruct: bool = False,
) -> tuple[Outcome, Summary]:
    """Fit a model to the table, or with a ``standard`` hold the table against that one's."""
    own_fit, stage = standard is None, record.stage
    expected = (
        Expectation(standard.model.columns, standard.model.settled, checks) if standard else Expectation(checks=checks)
    )
    with visitor_for(settings.dask) as visitor:
        checked = steps.validate(paths, settings, expected, visitor, key)
        scaling = steps.standardize(checked, settings)
        spectrum = steps.decompose(checked, scaling, settings, visitor)
        choice = steps.choose_k(checked, scaling, spectrum, settings, own_fit)
        standard = standard or Standard(steps.calibrate(checked, choice, settings))
        model = standard.model
        scored = steps.score(checked, model, stage, visitor)
        ranking = steps.rank(checked, model, scored, stage, visitor, own_fit, previous(checked.observed))
        watch = steps.monitor(checked, model, scored, choice, own_fit, standard.history)
        if reconstruct:
            steps.reconstruct(checked, model, stage, visitor)
        parts.clear_scratch(stage, visitor)
        outcome = Outcome(checked, choice, model, ranking, watch)
        summary: Summary = of_outcome(outcome) | {"input_sha256": checked.sha256()} | record.links
    summary["notes"] += standard.notes
    return outcome, summary
