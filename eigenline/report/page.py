"""Rendering: the self-contained HTML pages, and the PNG pictures."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import vl_convert
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from eigenline.formats import durable
from eigenline.pipeline.outcome import Outcome
from eigenline.report import charts, facts
from eigenline.report.summary import Summary
from eigenline.runtime import home
from eigenline.sinks.writing import plain
from eigenline.words import count, listing, metric_name, shown

_NOT_IN_XML = re.compile(r"(\\\\)|\\(?:[bf]|u00[01][0-9a-f]|ufff[ef])")  # as JSON writes them
_templates = Environment(
    loader=PackageLoader("eigenline.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
_templates.globals |= {"count": count, "listing": listing, "metric_name": metric_name, "shown": shown}


def write_report(
    outcome: Outcome, summary: Summary, title: str, nights: Sequence[dict[str, Any]], folder: Path
) -> None:
    """``nights`` is the data set's past, tonight included."""
    points, columns = facts.points(outcome), facts.columns(outcome.model)
    control, ranking = facts.control(outcome), facts.ranking(outcome)
    specs = {
        **charts.spectrum(summary),
        "biplot": charts.biplot(points),
        **{f"projection_{j}": charts.projection(points, j) for j in range(points["projected"])},
        **charts.columns(columns, summary["standardized"]),
        **(charts.prediction(summary["cv"], summary["shares"]) if "cv" in summary else {}),
        **charts.monitoring(control, summary["monitoring"]["blamed"], list(nights)),
    }
    datasets = {"points": points["rows"]}
    flagged = outcome.watch.flagged.head(10).to_dict("split")["data"]
    shown_parts = {"points": points, "columns": columns, "control": control, "ranking": ranking, "flagged": flagged}
    _write_page(
        "run.html", folder, title, summary, {"specs": specs, "datasets": datasets, "ranking": ranking}, **shown_parts
    )
    scree = {"vconcat": [specs[name] | {"width": 560} for name in ("scree", "rules")]}
    _write_picture(scree, folder / "scree.png")
    _write_picture(specs["biplot"] | {"width": 620, "datasets": datasets}, folder / "biplot.png")


def write_comparison(summary: Summary, title: str, folder: Path) -> None:
    spec = charts.methods(summary["methods"])
    _write_page("compare.html", folder, title, summary, {"specs": {"methods": spec}, "datasets": {}})
    _write_picture(spec | {"width": 620}, folder / "methods.png")


def _write_page(template: str, folder: Path, title: str, summary: Summary, data: dict[str, Any], **parts: Any) -> None:
    page = _templates.get_template(template).render(
        title=title,
        s=summary,
        data=plain(data) | {"config": charts.CONFIG},
        charts=data["specs"],
        runtime=Markup(_runtime()),
        **parts,
    )
    (folder / "report.html").write_text(page, encoding="utf-8")


def _write_picture(spec: charts.Spec, path: Path) -> None:
    whole = plain(spec) | {"config": charts.CONFIG, "background": "white", "padding": 12}
    # The renderer aborts the whole process on a character that XML forbids.
    text = _NOT_IN_XML.sub(lambda found: found[1] or "?", json.dumps(whole))
    path.write_bytes(vl_convert.vegalite_to_png(text, scale=1.5, allowed_base_urls=[]))


def _runtime() -> str:
    """Vega and Vega-Lite in one script. Bundling takes a second, and is the same for every run."""
    cached = home.folder("cache") / f"vega-{vl_convert.__version__}.js"  # type: ignore[attr-defined]
    if not cached.exists():
        durable.write_whole(
            cached, vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;").replace("</script", r"<\/script")
        )
    return cached.read_text(encoding="utf-8")


def warm_up() -> None:
    vl_convert.vegalite_to_png({"mark": "text", "encoding": {"text": {"value": "."}}, "data": {"values": [{}]}})
