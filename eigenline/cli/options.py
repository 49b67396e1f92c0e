"""The commands and their options, made from the settings models."""

import argparse
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from eigenline.schemas import settings as schema
from eigenline.schemas.building import build, read_toml
from eigenline.schemas.dataset import DataSet, Schedule
from eigenline.version import __version__

# How --help lists the settings. One that is in none of these comes last.
_GROUPS = {
    "common options": "since cron notify out target k id time exclude lower_is_better higher_is_better label",
    "schedule and alarms": "timezone after keep time_limit notify_on mute holidays window",
    "preparing the columns": "include category categories order transform standardize fill weight count schema",
    "predicting a target": "group task model scoring max_components method budget",
    "ranking": "rank_by period index normalize",
    "components and segments": "robust whiten rotate component_name segments reconstruct",
    "flagging rows": "false_alarm_rate lags",
    "databases and clusters": "table query to to_table dask",
}
_READING, _OTHER = "reading the file (worked out from it unless given)", "other options"
_PLACEHOLDERS = {
    **dict.fromkeys(("target", "group", "time", "id", "weight", "label", "exclude", "include", "mute"), "COL"),
    **dict.fromkeys(("names_from", "values_from", "period", "since", "count", "category"), "COL"),
    "after": "VALUE",
    "holidays": "CODE",
    **dict.fromkeys(("lower_is_better", "higher_is_better"), "COL|all"),
    "k": "N|FRACTION|RULE",
    "transform": "[COL=]KIND",
    "order": "[COL=]LOW,...,HIGH",
    "out": "DIR",
    "dask": "ADDRESS",
    "query": "SQL",
    "to": "URL",
    "header": "LINE|none",
    "index": "FILE",
    "schema": "FILE",
    "segments": "auto|N",
    "rank_by": "PCn|index",
    "missing": "TEXT",
    "cron": "SCHEDULE",
    "notify": "URL|BLOCK",
    "budget": "SECONDS",
    "time_limit": "MINUTES",
}


def parser() -> argparse.ArgumentParser:
    """Return the parser of the whole command line, with a subparser for each command."""
    top = argparse.ArgumentParser(
        "eigenline", description="PCA as a nightly pipeline, on Prefect and MLflow.", allow_abbrev=False
    )
    top.add_argument("--version", action="version", version=__version__)
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(
        name: str, job: str, model: type[BaseModel] | None, positionals: dict[str, str]
    ) -> argparse.ArgumentParser:
        usage = " ".join(
            ["eigenline", name, *("PATH..." if key == "paths" else key.upper() for key in positionals), "[options]"]
        )
        subparser = commands.add_parser(name, help=job, description=f"{job}.", usage=usage, allow_abbrev=False)
        subparser.set_defaults(settings_model=model, json=False)
        for key, meaning in positionals.items():
            subparser.add_argument(
                key, help=meaning, metavar=key.upper().removesuffix("S"), nargs="+" if key == "paths" else None
            )
        if name not in ("up", "demo"):
            subparser.add_argument("--json", action="store_true", help="Print the summary as JSON, and nothing else.")
        subparser.add_argument(
            "--verbose", action="store_true", help="Show Prefect's and MLflow's log lines, and tracebacks."
        )
        if model:
            subparser.add_argument(
                "--config", type=Path, metavar="FILE", help="A TOML file of settings. Options win over it."
            )
            _add_settings(subparser, model)
        return subparser

    table, dataset = (
        {"paths": "The table: one or more files, a folder, or a database's URL."},
        {"name": "The data set."},
    )
    result = {"result": "A result folder, or the name of a data set for its reference."}
    command("run", "Reduce one table", schema.Settings, table)
    command("check", "Say how a table would be read and whether it is valid", schema.Settings, table)
    command("apply", "Score new rows with a saved result's model", schema.Applying, result | table)
    command("export", "Write a result's model as SQL or as arrays", None, result).add_argument(
        "--to", required=True, metavar="FILE", help="An .sql file for a database, or an .npz file for NumPy."
    )
    command("compare", "Score PCA against the other reducers", schema.Comparing, table)
    add = command(
        "add",
        "Define a nightly data set",
        Schedule,
        dataset | {"inbox": "The folder where its batches arrive, a file that grows, or a database's URL."},
    )
    add.add_argument("--replace", action="store_true", help="Replace an existing definition. Its nights are kept.")
    add.add_argument(
        "--history",
        action="append",
        metavar="PATH",
        help="Past rows that the watch starts from, as in replay. Repeats.",
    )
    replay = command(
        "replay",
        "Show what the watch would have said on each past night",
        schema.Watching,
        {"paths": "The history: files or a folder. Without --time, each file is a night."},
    )
    for subparser in (add, replay):
        subparser.add_argument(
            "--every", default="1d", metavar="LENGTH", help="How long a night of the history is. Default: 1d."
        )
    ack = command("ack", "Accept a change as normal, or mute a column", None, dataset)
    ack.add_argument(
        "incident",
        nargs="?",
        type=_whole(1, 10**9),
        metavar="INCIDENT",
        help="Its number in `status`; by default all that are open.",
    )
    ack.add_argument("--mute", action="append", metavar="COL", help="A column that is never to alarm. Repeats.")
    ack.add_argument("--unmute", action="append", metavar="COL", help="A muted column that may alarm again. Repeats.")
    command("nightly", "Handle a data set's pending batches now", None, dataset).add_argument(
        "--again", type=int, action="append", metavar="N", help="A night to run again, in its own place. Repeats."
    )
    command("pause", "Stop handling a data set's batches", None, dataset)
    command("resume", "Let a paused data set go on", None, dataset)
    command("remove", "Delete a data set and its results, but not its inputs", None, dataset).add_argument(
        "--yes", action="store_true", help="Do not ask."
    )
    promote = command("promote", "Move a data set's reference (by default to its last 7 normal nights)", None, dataset)
    promote.add_argument("--adopt", action="append", metavar="COL", help="A new numeric column to take in. Repeats.")
    promote.add_argument("--drop", action="append", metavar="COL", help="A retired column to leave out. Repeats.")
    which = promote.add_mutually_exclusive_group()
    which.add_argument(
        "--night", type=int, action="append", metavar="N", help="A night to pool, by its number in `status`. Repeats."
    )
    which.add_argument(
        "--last", type=_whole(1, 10_000), metavar="N", help="Pool the last N accepted nights, alarms included."
    )
    which.add_argument("--back", action="store_true", help="Return to the reference before this one.")
    status = command("status", "Show the last nights", None, {})
    status.add_argument("name", nargs="?", metavar="NAME", help="One data set; by default all.")
    status.add_argument("--last", type=_whole(1, 10**6), default=14, metavar="N", help="How many nights to show.")
    status.add_argument("--html", type=Path, metavar="FILE", help="Write the overview that `up` serves to this file.")
    up = command("up", "Start the overview, the Prefect and MLflow UIs, and the schedules", None, {})
    up.add_argument(
        "--overview-port", type=_whole(1, 65535), metavar="PORT", help="By default Prefect's plus 100, if free."
    )
    up.add_argument("--prefect-port", type=_whole(1, 65535), default=4200, metavar="PORT", help="By default 4200.")
    up.add_argument("--mlflow-port", type=_whole(1, 65535), default=5000, metavar="PORT", help="By default 5000.")
    command("demo", "Show it all on sample data", None, {})
    return top


def _whole(least: int, most: int) -> Any:
    def read(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most}")
        return int(text)

    return read


def _add_settings(command: argparse.ArgumentParser, model: type[BaseModel]) -> None:
    """Give the command an option for each field of a settings model."""
    groups = {title: command.add_argument_group(title) for title in (*_GROUPS, _READING, _OTHER)}
    titles = dict.fromkeys(schema.Reading.model_fields, _READING)
    titles |= {name: title for title, names in _GROUPS.items() for name in names.split()}
    order = {name: place for place, name in enumerate(" ".join(_GROUPS.values()).split())}
    for name, field in sorted(model.model_fields.items(), key=lambda item: order.get(item[0], 0)):
        options: dict[str, Any] = {"default": argparse.SUPPRESS, "help": field.description, "dest": name}
        annotation: Any = field.annotation
        if annotation is bool:
            options["action"] = argparse.BooleanOptionalAction
        else:
            if isinstance(field.default, list):
                options |= {"action": "append", "help": f"{field.description} Repeats."}
                annotation = get_args(annotation)[0]
            elif field.default not in ("", 0, "auto", "none"):
                options["help"] += f" Default: {field.default}."
            choices = "|".join(get_args(annotation)) if get_origin(annotation) is Literal else ""
            options["metavar"] = (
                choices or _PLACEHOLDERS.get(name) or {int: "N", float: "SHARE"}.get(annotation, "NAME")
            )
        groups[titles.get(name, _OTHER)].add_argument(f"--{name.replace('_', '-')}", **options)


def settings_from(arguments: argparse.Namespace) -> Any:
    """Return the command's settings: the options on top of the --config file.

    Settings in that file that belong to another command are ignored.
    """
    model = arguments.settings_model
    given = {name: value for name, value in vars(arguments).items() if name in model.model_fields}
    if not arguments.config:
        return build(model, given)
    others = {*DataSet.model_fields, *schema.Applying.model_fields, *schema.Comparing.model_fields} - set(
        model.model_fields
    )
    stored = {name: value for name, value in read_toml(arguments.config).items() if name not in others}
    return build(model, stored | given, f"{arguments.config} or the options")
