"""A run's summary as the Markdown artifact that Prefect shows."""

import base64
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from eigenline.report.sentences.predictions import with_score
from eigenline.report.summary import Summary
from eigenline.words import metric_name, shown


def text(value: object) -> str:
    """Return the value escaped for Markdown, on one line.

    The invisible joiner keeps the page from making a link of what looks like an address.
    """
    escaped = re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(str(value).split()))
    return re.sub(r"(?i)(www|https?)(?=\\[.:])|(?=\\@)", lambda found: found[0] + "\u2060", escaped)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown table with every cell escaped."""
    lines = [map(text, header), ["---"] * len(header), *(map(text, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def report_url(mlflow_url: str | None) -> str:
    """Return the address of the report among the files of an MLflow run, or nothing if there is no run."""
    return (mlflow_url or "").replace("?", "/artifacts/report.html?")


def _links(addresses: Mapping[str, str | None]) -> str:
    """Return a link for each label that has an address."""
    return " · ".join(f"[{label}]({address})" for label, address in addresses.items() if address)


def batches(name: str, handled: Sequence[Summary], reports: Mapping[int, str]) -> str:
    """Return a Markdown table of the batches that one run handled, with their verdicts and links.

    ``reports`` are by night.
    """
    lines = [f"## {text(name)}", "", "| Night | Batch | Status | Verdict | Open |", "| --- " * 5 + "|"]
    for summary in handled:
        links = _links({"Report": reports.get(summary["night"]), "MLflow": summary["mlflow_url"]})
        status = "ok" if summary["status"] == "ok" else f"**{summary['status']}**"
        cells = [str(summary["night"]), text(summary["batch"]), status, text(summary["verdict"])]
        lines.append(f"| {' | '.join(cells)} | {links} |")
    return "\n".join(lines)


def render(summary: Summary, picture: Path | None = None) -> str:
    """Return a run's summary as Markdown, with the ``picture`` embedded if one is given."""
    in_mlflow = {"Open this run in MLflow": summary["mlflow_url"]}
    if summary["status"] == "rejected":
        return "\n\n".join(["## Rejected", *map(text, summary["reason"].splitlines()), _links(in_mlflow)])
    parts = [f"## {'Alarm: ' if summary['status'] == 'alarm' else ''}{text(with_score(summary))}"]
    parts.append(_links({"**Open the report**": report_url(summary["mlflow_url"])} | in_mlflow))
    if "methods" in summary:
        metric = summary["methods"][0]["metric"]
        rows = (
            [
                method["name"],
                method["k"],
                shown(metric, method["score"]),
                f"{method['error']:.2g}",
                f"{method['seconds']:.1f}",
            ]
            for method in summary["methods"]
        )
        parts.append(table(["method", "k", metric_name(metric), "standard error", "seconds"], rows))
    else:
        ranking = summary["ranking"]
        headline = (sentence for sentences in summary["headline"].values() for sentence in sentences)
        parts += [text(sentence) for sentence in dict.fromkeys([*summary["opening"], *headline])]
        ends = ([row["rank"], row["id"], row["score_text"]] for row in ranking["top"] + ranking["bottom"])
        if ranking["shown"]:
            parts.append(table(["rank", ranking["id"], "score"], ends))
    parts += [f"Results: {text(summary['result'])}"]
    if picture:
        parts.append(f"![{picture.stem}](data:image/png;base64,{base64.b64encode(picture.read_bytes()).decode()})")
    return "\n\n".join([*parts, "\n".join(f"- {text(note)}" for note in summary["notes"])])
