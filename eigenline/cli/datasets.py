"""The commands of a data set's life: `add`, `promote`, `status`, `pause`, `resume` and `remove`."""

import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from eigenline.cli import terminal, watching
from eigenline.cli.options import settings_from
from eigenline.cli.readiness import read_secret
from eigenline.errors import InputError, explain
from eigenline.runtime import tuning
from eigenline.schemas.dataset import DataSet


def add(arguments: Namespace) -> None:
    """Define a nightly data set from the options, and print where its settings are."""
    values, history = settings_from(arguments).model_dump(exclude_unset=True), partial(watching.history, arguments)
    store, dataset = define(
        arguments.name, arguments.inbox, values, arguments.replace, history if arguments.history else None
    )
    said = [
        f"Added {store.name}: {dataset.inbox} is read at '{dataset.cron}' ({dataset.timezone}).",
        *([f"A night has the rows that are new by {dataset.since}."] if dataset.since else []),
        f"Settings: {store.definition}",
        f"Run `eigenline nightly {store.name}` now, or `eigenline up` for the schedule.",
    ]
    facts = {"definition": str(store.definition), "latest": f"{store.results(dataset)}/latest"}
    terminal.print_done(said, facts, arguments.json)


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
    said = {
        "pause": f"Paused {store.name}. What arrives waits for `eigenline resume {store.name}`.",
        "resume": f"Resumed {store.name}. Its next run handles all that has arrived meanwhile.",
    }
    terminal.print_done([said[arguments.command]], {"name": store.name, "paused": paused}, arguments.json)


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
    facts = {"name": store.name, "deleted": plan.deletes, "kept": plan.keeps}
    terminal.print_done([f"Removed {store.name}."], facts, arguments.json)


def _agrees() -> bool:
    print("Delete it? [y/N] ", end="", file=sys.stderr, flush=True)
    with suppress(EOFError):
        return input().strip().lower() in ("y", "yes")
    return False


def status(arguments: Namespace) -> None:
    """Print the last nights of one data set or of all, or write the overview with --html."""
    from eigenline.datasets.overview import status_of
    from eigenline.datasets.store import DataSetStore

    stores = [DataSetStore(arguments.name)] if arguments.name else DataSetStore.every()
    if arguments.html:
        _write_overview(stores, arguments)
        return
    found, problems = [], []
    for store in stores:
        try:
            found.append(status_of(store, arguments.last))
        except InputError as error:  # the others are still shown
            problems.append(explain(error))
    if found or not problems:
        (terminal.print_json if arguments.json else terminal.print_status)(found)
    if problems:
        raise InputError("\n".join(problems))


def _write_overview(stores: list[Any], arguments: Namespace) -> None:
    from eigenline.datasets.overview import links, standings
    from eigenline.report.pages import overview

    if arguments.name:
        stores[0].check_exists()
    found, path = standings(stores, arguments.last), arguments.html.absolute()
    page = overview.render(found, links())
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{arguments.html} cannot be written: {error.strerror}. Choose another --html.") from error
    terminal.print_done([overview.headline(found), f"Overview: {path}"], {"overview": str(path)}, arguments.json)
