"""The commands about alarms: `replay`, `ack`, and the history that `add` can start from."""

from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from eigenline.cli import terminal
from eigenline.cli.options import settings_from
from eigenline.cli.readiness import read_secret
from eigenline.runtime import tuning
from eigenline.schemas.dataset import DataSet
from eigenline.schemas.settings import Watching
from eigenline.schemas.urls import without_secret
from eigenline.words import count

if TYPE_CHECKING:
    from eigenline.pipeline.monitor.nights import WatchedNight
    from eigenline.watch.memory import Memory


def _replayed(paths: list[str], asked: Watching, every: str, whole_nights: bool) -> Iterator["WatchedNight"]:
    with tuning.importing():
        from eigenline.pipeline.monitor.nights import options_of
        from eigenline.pipeline.monitor.replay import replay
        from eigenline.sources.files.opening import absolute

    located = [absolute(without_secret(path)) for path in paths]
    return replay(located, asked.settings(), every, options_of(asked), whole_nights, read_secret)


def replay(arguments: Namespace) -> None:
    """Print what the watch would have said on each night of a history."""
    with terminal.showing_progress(enabled=not arguments.verbose):
        nights = _replayed(arguments.paths, settings_from(arguments), arguments.every, whole_nights=False)
        from eigenline.report.sentences import alarms

        told = list(map(alarms.night_record, nights))
    if arguments.json:
        terminal.print_json(told)
        return
    for night in told:
        alarm = night["status"] == "alarm"
        terminal.say(
            f"{night['night']}  {'ALARM' if alarm else 'ok   '}  {night['verdict']}", "bold red" if alarm else ""
        )
    alarmed = sum(night["status"] == "alarm" for night in told)
    terminal.say(f"\n{alarmed:,} of {count(len(told), 'night')} would have alarmed.", "bold")


def history(arguments: Namespace, dataset: DataSet) -> "Memory":
    """Return the watch's memory after the nights of ``--history``."""
    with terminal.showing_progress(enabled=not arguments.verbose):
        for night in _replayed(arguments.history, dataset, arguments.every, whole_nights=True):
            memory = night.verdict.memory
    from eigenline.pipeline.monitor.replay import as_history

    return as_history(memory)


def ack(arguments: Namespace) -> None:
    """Accept a data set's incidents, or mute or unmute columns, and print what was done."""
    with tuning.importing():
        from eigenline.datasets.store import DataSetStore
        from eigenline.oncall import actions

    done = actions.ack(DataSetStore(arguments.name), arguments.incident, arguments.mute or (), arguments.unmute or ())
    terminal.print_done(done.sentences, done.facts, arguments.json)
