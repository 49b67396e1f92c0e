"""What the commands print. A user's text goes out as plain characters, never as markup or control codes."""

import json
import logging
import re
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from eigenline.progress import progress
from eigenline.words import count, listing, metric_name, shortened, shown

Summary = dict[str, Any]
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_QUIET_SECONDS = 15


def _plain(text: object) -> str:
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], str(text))


def say(text: str = "", style: str = "", wrap: bool = False) -> None:
    """Print text to standard output in a Rich ``style``. With ``wrap``, break its lines on a terminal."""
    console = Console(highlight=False)
    wrapped = wrap and console.is_terminal
    console.print(Text(_plain(text), style), soft_wrap=not wrapped, width=min(console.width, 110) if wrapped else None)


def warn(text: str) -> None:
    """Print text to standard error."""
    print(_plain(text), file=sys.stderr)


def print_json(value: object) -> None:
    """Print a value as indented JSON."""
    print(json.dumps(value, indent=1))


def print_heading(text: str) -> None:
    """Print a heading, after a blank line."""
    say(f"\n{text}", "bold underline")


@contextmanager
def showing_progress(enabled: bool) -> Iterator[None]:
    """Show progress during the block: a spinner on a terminal, and elsewhere a line every 15 seconds."""
    console, done = Console(stderr=True), threading.Event()
    logger = logging.getLogger("eigenline")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False

    def follow() -> None:
        if console.is_terminal:
            with console.status(str(progress)) as spinner:
                while not done.wait(0.1):
                    spinner.update(str(progress))
        while not done.wait(_QUIET_SECONDS):
            warn(f"... {progress}")

    follower = threading.Thread(target=follow if enabled else None, daemon=True)
    follower.start()
    try:
        yield
    finally:
        done.set()
        follower.join()


def _table(header: Sequence[str], rows: Iterable[Sequence[object]], left: Sequence[int] = ()) -> None:
    """Print rows in aligned columns. Those at the positions in ``left`` are aligned left, and the others right."""
    lines = [[" ".join(_plain(cell).split()) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    say()
    for number, line in enumerate(lines):
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [
            cell + gap if at in left else gap + cell for at, (cell, gap) in enumerate(zip(line, gaps, strict=True))
        ]
        say("  " + "  ".join(cells).rstrip(), "" if number else "dim")
    say()


def _print_input(summary: Summary) -> None:
    names = listing((path.rpartition("/")[2] for path in summary["inputs"]), 3)
    say(f"{names}: {count(summary['rows'], 'row')}, {count(len(summary['features']), 'feature')}", "bold")
    say(f"Read as {'; '.join(summary['read_as'])}.", wrap=True)
    if summary["excluded"]:
        say(f"Left out {listing((f'{name} ({why})' for name, why in summary['excluded'].items()), 12)}.", wrap=True)


def _print_notes(summary: Summary) -> None:
    unasked = summary["ranking"]["notes"] if "ranking" in summary and not summary["ranking"]["shown"] else ()
    for note in (note for note in summary["notes"] if note not in unasked):
        say(f"Note: {note}", wrap=True)


def print_check(summary: Summary) -> None:
    """Print how a valid table was read, its features, and the notes on it."""
    from eigenline.sources.vectors import vector_of_element  # which loads NumPy, as this module must not

    _print_input(summary)
    vectors, vector_of = summary["vectors"], vector_of_element(summary["vectors"])
    names = dict.fromkeys(vector_of.get(name, name) for name in summary["features"])
    shown = (f"{name} (a list of {vectors[name]:,} numbers)" if name in vectors else name for name in names)
    say(f"Features: {listing(shown, 30)}.", wrap=True)
    _print_notes(summary)
    say("The table is valid.", "green")


def print_summary(summary: Summary) -> None:
    """Print the outcome of `run`, `apply` or `compare`, and where the result is."""
    _print_input(summary)
    (_print_methods if "methods" in summary else _print_reduction)(summary)
    _print_notes(summary)
    say(f"\nResults: {summary['result']}\nReport:  {summary['result']}/report.html")


def _print_reduction(summary: Summary) -> None:
    """Print the answer to the question that was asked, and then the other subjects."""
    headline, is_verdict = summary["headline"], summary["question"] == "verdict"
    say()
    if is_verdict:
        _print_verdict(summary, "Verdict")
    for subject, sentences in headline.items():
        for sentence in sentences:
            say(sentence, "bold" if sentence == summary["answer"][0] else "", wrap=True)
        if subject == "k" and not is_verdict:
            _print_spectrum(summary)
        elif subject == "ranking" and summary["ranking"]["shown"]:
            _print_ranking(summary)
        elif sentences:
            say()
    if not is_verdict:
        _print_verdict(summary, "Verdict")


def _print_spectrum(summary: Summary) -> None:
    k, shares = summary["own_k"], summary["shares"]
    rows = [
        [f"PC{n}", f"{eigenvalue:.7g}", f"{share:.2%}", f"{sum(shares[:n]):.2%}", "kept" if n <= k else ""]
        for n, eigenvalue, share in zip(
            range(1, min(max(k + 2, 4), 10) + 1), summary["eigenvalues"], shares, strict=False
        )
    ]
    _table(["", "eigenvalue", "share", "cumulative", ""], rows, left=[0])


def _print_ranking(summary: Summary) -> None:
    ranking, by_pca = summary["ranking"], ["rank_pca"] if "index" in summary else []
    ends = ranking["top"] + ranking["bottom"]
    rows = [
        [row["rank"], name, row["score_text"], f"{row['rank_low']}-{row['rank_high']}", *map(row.get, by_pca)]
        for row, name in zip(ends, shortened([str(row["id"]) for row in ends], 50), strict=True)
    ]
    header = [
        f"rank in {ranking['period']['latest']}" if "period" in ranking else "rank",
        ranking["id"],
        "score",
        "90% interval",
        *(["by PCA"] if by_pca else []),
    ]
    if summary["rows"] > len(rows):
        rows.insert(len(ranking["top"]), ["...", *[""] * (len(header) - 1)])
    _table(header, rows, left=[1])


def _print_verdict(summary: Summary, subject: str) -> None:
    alarm = summary["status"] == "alarm"
    say(f"{subject}: {'ALARM: ' if alarm else ''}{summary['verdict']}", "bold red" if alarm else "", wrap=True)


def _print_methods(summary: Summary) -> None:
    say(f"\n{summary['verdict']}", "bold", wrap=True)
    metric = summary["methods"][0]["metric"]
    rows = [
        [
            entry["name"],
            entry["k"],
            f"{shown(metric, entry['score'])} ± {entry['error']:.2g}",
            f"{entry['seconds']:.1f}",
            listing((f"{name} ({share:.0%})" for name, share in entry["columns"].items()), 2),
        ]
        for entry in summary["methods"]
    ]
    _table(
        ["method", "k", metric_name(metric), "seconds", "columns (share of folds that chose them)"], rows, left=[0, 4]
    )
    for method, reason in summary["not_applicable"].items():
        say(f"{method} does not apply: {reason}.", wrap=True)


def print_batches(handled: list[Summary], message: str) -> None:
    """Print each batch's verdict and report, and then the run's ``message``.

    Why one was rejected goes to standard error, with the exit status.
    """
    for summary in handled:
        if summary["status"] == "rejected":
            say(f"{summary['batch']}: rejected")
        else:
            _print_verdict(summary, f"Night {summary['night']}, {summary['batch']}")
            say(f"  {summary['result']}/report.html", "dim")
    if message and (len(handled) != 1 or message != handled[0]["verdict"]):
        say(message)


def print_done(sentences: list[str], facts: Summary, as_json: bool) -> None:
    """Print what a command has done to a data set."""
    if as_json:
        print_json(facts)
    else:
        say("\n".join(sentences))


def print_status(datasets: list[Summary]) -> None:
    """Print each data set's schedule, last nights, open incidents and problems."""
    if not datasets:
        say("There is no data set yet. Create one with `eigenline add NAME INBOX`.")
    for dataset in datasets:
        reference = f"reference version {dataset['reference']}" if dataset["reference"] else "no reference yet"
        say(f"{dataset['name']}: {dataset['inbox']} at '{dataset['cron']}', {reference}", "bold")
        if dataset["paused"]:
            say(f"Paused. `eigenline resume {dataset['name']}` lets it go on.", "bold yellow")
        if dataset["watermark"]:
            say(f"Rows are handled up to {dataset['since']} {dataset['watermark']}.")
        rows = [
            [
                f"{night['number']} (for {night['place']})"
                if 0 < night["place"] < night["number"]
                else night["number"],
                f"{datetime.fromtimestamp(night['handled']):%Y-%m-%d %H:%M}",
                night["batch"],
                night["status"],
                night["rows"] or "",
                night["k"] or "",
                night["verdict"],
            ]
            for night in dataset["nights"]
        ]
        if rows:
            _table(["night", "handled", "batch", "status", "rows", "k", "verdict"], rows, left=[1, 2, 3, 6])
        for incident in dataset["incidents"]:
            say(f"Open since {incident['since']}: incident {incident['id']}, {incident['what']}", "bold red", wrap=True)
        if dataset["incidents"]:
            say(f"If that is the new normal, run `eigenline ack {dataset['name']} INCIDENT`.")
        for sentence in filter(None, [*dataset["unscored"], dataset["mlflow_fault"]]):
            say(sentence, "yellow", wrap=True)
        if dataset["failed"]:
            say(f"The last run failed. {dataset['failed']}", "bold red", wrap=True)
        for sentence in dataset["late"]:
            say(f"Needs attention: {sentence}", "bold red", wrap=True)
        if dataset["reference"]:
            say(f"Latest result: {dataset['latest']}")
