"""What each command does."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from eigenline.cli import datasets, terminal, watching
from eigenline.cli.options import settings_from
from eigenline.cli.readiness import get_ready, read_secret
from eigenline.errors import InputError, NeedsAttention, Rejected, Unfinished, explain
from eigenline.report.painter import painter
from eigenline.runtime import startup, tuning
from eigenline.schemas.urls import without_secret
from eigenline.words import quoted

_LARGE = 1_000_000_000  # bytes of input, at which memory matters more than the time that an early painter saves


@contextmanager
def _prefect(arguments: Namespace) -> Iterator[None]:
    small = sum(Path(path).stat().st_size for path in filter(os.path.isfile, getattr(arguments, "paths", ()))) < _LARGE
    with terminal.showing_progress(enabled=not arguments.verbose), startup.prefect_api(get_ready), closing(painter):
        if small:
            painter.start()
        yield


def _call(name: str, *parameters: Any) -> tuple[Any, str]:
    """Run the named flow, and return its result or exception, with its state's message."""
    from eigenline import flows
    from eigenline.flows.crashes import marked_as_ours

    with marked_as_ours():
        state = getattr(flows, name)(*parameters, return_state=True)
    outcome = state.result(raise_on_failure=False)
    if isinstance(outcome, Unfinished) and isinstance(outcome.cause, NeedsAttention):  # red in Prefect, but no failure
        return outcome.handled if name == "nightly" else outcome.handled[0], str(outcome.cause)
    return outcome, state.message


def _one_table(arguments: Namespace, *before: str) -> None:
    settings, (path, *more) = settings_from(arguments), map(without_secret, arguments.paths)
    with _prefect(arguments):
        outcome, _ = _call(arguments.command, *before, path, settings, more)
    if isinstance(outcome, Rejected) and arguments.json:
        terminal.print_json(outcome.summary)
    if isinstance(outcome, BaseException):
        raise outcome
    (terminal.print_json if arguments.json else terminal.print_summary)(outcome)


run = compare = _one_table
replay, ack = watching.replay, watching.ack
add, promote, remove, status = datasets.add, datasets.promote, datasets.remove, datasets.status
pause = resume = datasets.pause


def apply(arguments: Namespace) -> None:
    """Score a table with a saved result's model, and print the summary."""
    _one_table(arguments, _model_folder(arguments.result))


def export(arguments: Namespace) -> None:
    """Write a result's model for use without Eigenline, and print what its user must know."""
    from eigenline.formats.model import read_model
    from eigenline.sinks.export import export_model
    from eigenline.sinks.folder import local_model
    from eigenline.sources.files.opening import absolute

    with local_model(absolute(_model_folder(arguments.result))) as folder:
        notes = export_model(read_model(folder), arguments.to)
    terminal.print_done([f"Wrote {arguments.to}.", *notes], {"file": arguments.to, "notes": notes}, arguments.json)


def _model_folder(result: str) -> str:
    """Return the folder that was given or, if there is none and a data set has that name, its reference's."""
    if "/" in result or Path(result, "model").exists():
        return without_secret(result)
    from eigenline.datasets.store import DataSetStore

    for store in DataSetStore.every():
        if store.name == result and not store.ledger().reference:
            raise InputError(f"The data set {quoted(result)} has no reference yet. Run `eigenline nightly` first.")
        if store.name == result:
            return str(store.reference_folder(store.ledger().reference))
    return result


def check(arguments: Namespace) -> None:
    """Validate a table, without Prefect or a fit, and print how it would be read."""
    settings, paths = settings_from(arguments), list(map(without_secret, arguments.paths))
    with terminal.showing_progress(enabled=not arguments.verbose):
        with tuning.importing():
            from eigenline.pipeline.analysis import Analysis
            from eigenline.report import summary
        try:
            found = summary.of_table(Analysis(paths, settings, key="", secrets=read_secret))
        except InputError as error:
            if arguments.json:
                terminal.print_json(summary.of_rejection(paths, explain(error)))
            raise
    (terminal.print_json if arguments.json else terminal.print_check)(found)


def nightly(arguments: Namespace) -> None:
    """Handle a data set's pending batches now, and print each verdict. Raises if one was rejected or the run failed."""
    from eigenline.datasets.store import DataSetStore

    DataSetStore(arguments.name).check_exists()  # before a server starts; an invalid file is for the flow to notify of
    if arguments.again:
        datasets.ask_again(arguments.name, arguments.again)
    with _prefect(arguments):
        outcome, message = _call("nightly", arguments.name)
    handled = outcome.handled if isinstance(outcome, Unfinished) else outcome if isinstance(outcome, list) else []
    if arguments.json:
        terminal.print_json(handled)
    else:
        terminal.print_batches(handled, "" if isinstance(outcome, BaseException) else message)
    if isinstance(outcome, Unfinished) and isinstance(outcome.cause, Rejected):
        raise InputError("\n".join(summary["reason"] for summary in handled if summary["status"] == "rejected"))
    if isinstance(outcome, BaseException):
        raise outcome.cause if isinstance(outcome, Unfinished) else outcome


def up(arguments: Namespace) -> None:
    """Serve Prefect, MLflow, the overview and the schedules until interrupted."""
    from eigenline.runtime import supervisor

    try:
        ports = {"prefect": arguments.prefect_port, "mlflow": arguments.mlflow_port}
        ports["overview"] = arguments.overview_port or 0
        terminal.say("Starting Prefect, MLflow and the schedules...")
        supervisor.serve(ports, terminal.say)
    except KeyboardInterrupt:
        terminal.say("Stopped.")


def demo(arguments: Namespace) -> None:
    """Run the sample tables and nights, and print what came of each."""
    with _prefect(arguments):
        from eigenline.cli import demo

        outcomes = demo.perform(_call, datasets.define)
    demo.print_outcomes(outcomes)
