"""The flow that asks whether PCA is the right reduction."""

from prefect import flow

from eigenline.core.reducers import REDUCERS
from eigenline.flows.on_demand import FilePath, MorePaths, on_demand, run_name
from eigenline.flows.recording import with_verdict_as_state
from eigenline.pipeline import comparison, parts
from eigenline.pipeline.validation import Expectation
from eigenline.report.summary import Summary, of_comparison
from eigenline.schemas.settings import Comparing, Settings
from eigenline.sources.visiting import visitor_for
from eigenline.tasks.comparing import deal_folds, try_method, write_reduced
from eigenline.tasks.pipeline import standardize, validate
from eigenline.tasks.publishing import publish, report_comparison, track


@flow(name="eigenline-compare", flow_run_name=run_name)
@with_verdict_as_state
def compare(path: FilePath, settings: Comparing = Comparing(), more_paths: MorePaths = []) -> Summary:
    """Score PCA against the other ways to reduce a table, on the same folds."""
    whole = Settings(**settings.model_dump(exclude={"budget"}))
    with on_demand([path, *more_paths], whole) as (paths, record), visitor_for(whole.dask) as visitor:
        checked = validate(paths, whole, Expectation(), visitor)
        scaling = standardize(checked, whole)
        problem, limits = deal_folds(checked, whole)
        reasons = {method: comparison.why_not(method, problem, scaling) for method in REDUCERS}
        entries = [
            try_method(method, checked, scaling, problem, limits, settings.budget)
            for method in REDUCERS
            if not reasons[method]
        ]
        write_reduced(entries, checked, scaling, record.stage, visitor)
        parts.clear_scratch(record.stage, visitor)
        summary = (
            of_comparison(checked, problem, limits, entries, reasons)
            | {"input_sha256": checked.sha256()}
            | record.links
        )
        report_comparison(summary, record)
        track(summary, record)
        publish(summary, record)
    return summary
