"""The commands of a data set's life: `add`, `promote`, `pause`, `resume` and `remove`."""

import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from eigenline.cli import terminal, watching
from eigenline.cli.options import settings_from
from eigenline.cli.secret_blocks import read_secret
from eigenline.errors import InputError
from eigenline.runtime import tuning
from eigenline.schemas.dataset import DataSet


def add(arguments: Namespace) -> None:
    """Define a nightly data set from the options, and print where its settings are."""
    values, history = settings_from(arguments).model_dump(exclude_unset=True), partial(watching.history, arguments)
    store, dataset = define(
        arguments.name, arguments.inbox, values, arguments.replace, history if arguments.history else None
    )
    if arguments.json:
        terminal.print_json({"definition": str(store.definition), "latest": f"{store.results(dataset)}/latest"})
        return
    terminal.say(f"Added {store.name}: {dataset.inbox} is read at '{dataset.cron}' ({dataset.timezone}).")
    if dataset.since:
        terminal.say(f"A night has the rows that are new by {dataset.since}.")
    terminal.say(
        f"Settings: {store.definition}\nRun `eigenline nightly {store.name}` now, or `eigenline up` for the schedule."
    )


def define(
    name: str, inbox: str, values: dict[str, Any], replace: bool, history: Callable[[DataSet], Any] | None = None
) -> tuple[Any, DataSet]:
    """Check and write a data set's definition, and return its store and its settings.

    ``history`` gives the watch's memory for the first night to start from. A data set that was paused stays so.
    """
    with tuning.importing():
        from eigenline.datasets.definition import defined
        from eigenline.datasets.store import DataSetStore

    store = DataSetStore(name)
    with suppress(InputError):  # there may be no earlier definition, or no valid one
        if store.read().paused:
            values = values | {"paused": True}
    dataset = defined(store, inbox, values, read_secret)
    if history and store.ledger().accepted:
        raise InputError(f"{name} has nights of its own, which its watch has learned from. Leave out --history.")
    memory = history(dataset) if history else None  # before anything is written, since it may be refused
    store.define(dataset, replace)
    if memory:
        import_module("eigenline.datasets.nights.incidents").start_from(store, memory)
    return store, dataset


def ask_again(name: str, numbers: list[int]) -> None:
    """Have the next run handle these nights again."""
    from eigenline.datasets.arrivals.pending import ask_again
    from eigenline.datasets.store import DataSetStore

    store = DataSetStore(name)
    with store.lock():
        ledger = store.ledger()
        for number in numbers:
            ask_again(store, ledger, number)
        store.write_ledger(ledger)


def promote(arguments: Namespace) -> None:
    """Move a data set's reference, and print what it has become."""
    with tuning.importing():
        from eigenline.datasets.store import DataSetStore
        from eigenline.oncall import actions

    store, columns = DataSetStore(arguments.name), (arguments.adopt or (), arguments.drop or ())
    done = actions.promote(store, arguments.night or (), arguments.last, arguments.back, *columns)
    if fault := store.ledger().mlflow_fault:
        terminal.warn(fault)
    terminal.print_done(done.sentences, done.facts, arguments.json)


def pause(arguments: Namespace) -> None:
    """Pause or resume a data set, whichever the command says.

    It takes no lock, so that it can stop a backlog between two nights.
    """
    from eigenline.datasets.store import DataSetStore

    store, paused = DataSetStore(arguments.name), arguments.command == "pause"
    store.read()
    store.edit("paused", paused)
    if arguments.json:
        terminal.print_json({"name": store.name, "paused": paused})
    elif paused:
        terminal.say(f"Paused {store.name}. What arrives waits for `eigenline resume {store.name}`.")
    else:
        terminal.say(f"Resumed {store.name}. Its next run handles all that has arrived meanwhile.")


def remove(arguments: Namespace) -> None:
    """List what removing a data set would delete, ask unless --yes was given, and delete it."""
    with tuning.importing():
        from eigenline.datasets.removal import Removal
        from eigenline.datasets.store import DataSetStore

    store = DataSetStore(arguments.name)
    plan, say = Removal.of(store), terminal.warn if arguments.json else terminal.say
    say("\n  ".join([f"Removing {store.name} deletes", *plan.deletes]))
    say("\n  ".join(["and leaves", *plan.keeps]))
    if not arguments.yes and not _agrees():
        raise InputError("Nothing was deleted. Answer yes, or pass --yes.")
    with store.lock():
        (plan := Removal.of(store)).carry_out()  # a run may have ended meanwhile
    if arguments.json:
        terminal.print_json({"name": store.name, "deleted": plan.deletes, "kept": plan.keeps})
    else:
        terminal.say(f"Removed {store.name}.")


def _agrees() -> bool:
    print("Delete it? [y/N] ", end="", file=sys.stderr, flush=True)
    with suppress(EOFError):
        return input().strip().lower() in ("y", "yes")
    return False
