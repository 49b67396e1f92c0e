"""The flow that asks whether PCA is the right reduction."""

from prefect import flow

from eigenline.core.reducers import REDUCERS
from eigenline.flows.on_demand import FilePath, MorePaths, on_demand, run_name
from eigenline.flows.recording import with_verdict_as_state
from eigenline.pipeline.predict import comparison
from eigenline.report.sentences.comparison import of_comparison
from eigenline.report.summary import Summary
from eigenline.schemas.settings import Comparing, Settings
from eigenline.tasks import standardize, validate
from eigenline.tasks.comparing import deal_folds, try_method, write_reduced
from eigenline.tasks.publishing import publish, report_comparison, track


@flow(name="eigenline-compare", flow_run_name=run_name, validate_parameters=False)
@with_verdict_as_state
def compare(path: FilePath, settings: Comparing = Comparing(), more_paths: MorePaths = []) -> Summary:
    """Score PCA against the other ways to reduce a table, on the same folds."""
    whole = Settings(**settings.model_dump(exclude={"budget"}))
    with on_demand([path, *more_paths], whole) as (analysis, record):
        standardize(validate(analysis))
        preparation = analysis.preparation
        problem, limits = deal_folds(analysis)
        reasons = {method: comparison.why_not(method, problem, preparation.scaling) for method in REDUCERS}
        entries = [
            try_method(name, preparation, problem, limits, settings.budget) for name in REDUCERS if not reasons[name]
        ]
        write_reduced(entries, analysis, record.stage)
        summary = of_comparison(analysis, problem, limits, entries, reasons) | record.links
        report_comparison(summary, record, analysis.spool)
        track(summary, record)
        publish(summary, record)
    return summary
