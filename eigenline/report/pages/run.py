"""Rendering: the self-contained HTML pages, and the PNG pictures."""

import functools
import json
import re
from collections.abc import Sequence
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import Any

from markupsafe import Markup

from eigenline.formats import durable
from eigenline.pipeline.analysis import Analysis
from eigenline.report import charts
from eigenline.report.charts import blamed as blamed_charts
from eigenline.report.charts.over_time import scores_over_time
from eigenline.report.charts.periods import leaders_over_time
from eigenline.report.charts.structure import levels, lines
from eigenline.report.pages import facts, structure
from eigenline.report.pages.templating import templates
from eigenline.report.painter import Painter, painter
from eigenline.report.sentences import ranks
from eigenline.report.sentences.predictions import pairs
from eigenline.report.summary import Summary
from eigenline.sinks.writing import plain

_NOT_IN_XML = re.compile(r"(\\\\)|\\(?:[bf]|u00[01][0-9a-f]|ufff[ef])")  # as JSON writes them


def report_of(
    analysis: Analysis, summary: Summary, title: str, nights: Sequence[dict[str, Any]] = (), cache: Path | None = None
) -> tuple[str, dict[str, charts.Spec]]:
    """Return the report's HTML, and the charts that also become pictures.

    ``nights`` is the data set's past, tonight included.
    """
    points, columns = facts.points(analysis), facts.columns(analysis.model)
    control, ranking = facts.control(analysis), ranks.table(analysis)
    categories, curves = structure.categories(analysis), structure.curves(analysis.model)
    over_time = scores_over_time(analysis)
    specs = {
        **charts.spectrum(summary | _of_the_model(analysis) if analysis.only_applies else summary),
        **(levels(categories) if categories else {}),
        **({"lines": lines(curves)} if curves else {}),
        "biplot": charts.biplot(points),
        **over_time,
        **leaders_over_time(analysis.ranking),
        **{f"projection_{j}": charts.projection(points, j) for j in range(points["projected"])},
        **(charts.columns(columns, summary["standardized"]) if columns["names"] else {}),
        **(charts.prediction(summary["cv"], summary["shares"]) if "cv" in summary else {}),
        **(charts.predictions(summary["prediction"], pairs(analysis)) if "prediction" in summary else {}),
        **charts.monitoring(control, summary["monitoring"]["blamed"], list(nights)),
    }
    datasets = {"points": points["rows"]}
    blamed, of_blamed = blamed_charts.of_night(analysis.night) if analysis.night else ([], {})
    specs |= of_blamed
    flagged = analysis.monitoring.flagged.head(10).to_dict("split")["data"]
    shown_parts = {
        "points": points,
        "columns": columns,
        "control": control,
        "ranking": ranking,
        "flagged": flagged,
        "blamed": blamed,
    }
    shown_parts |= {"categories": categories, "rotation": structure.rotation(analysis.model)}
    shown_parts["sections"] = _sections(analysis, summary, bool(over_time))
    data = {"specs": specs, "datasets": datasets, "ranking": ranking["rows"] if summary["ranking"]["shown"] else None}
    pictures: dict[str, charts.Spec] = {
        "scree": {"vconcat": [specs[name] | {"width": 560} for name in ("scree", "rules")]},
        "biplot": specs["biplot"] | {"width": 620, "datasets": datasets},
    }
    return _page("run.html", title, summary, data, cache, **shown_parts), pictures


def _sections(analysis: Analysis, summary: Summary, has_times: bool) -> list[str]:
    """Return the names of this run's section templates, with those that answer its question first."""
    model = analysis.model
    has = {
        "predicted": "prediction" in summary,
        "prediction": "cv" in summary,
        "segments": model.segments,
        "rotation": "rotation" in summary,
        "components": True,
        "over_time": has_times,
        "categories": analysis.categories,
        "rows": True,
        "k": not analysis.only_applies,
        "ranking": summary["ranking"]["shown"],
        "pillars": model.index,
        "watch": True,
    }
    mostly_levels = 2 * sum(map(len, model.columns.level_groups.values())) > model.spectrum.columns
    leading = {
        "verdict": ["watch", "predicted", *(["ranking", "pillars"] if model.directions.any() else [])],
        "prediction": ["predicted", "prediction"],
        # Where the rows have no names, as a survey's, the scales matter more than who is first.
        "ranking": ["ranking", "pillars"] if "id" in summary["roles"] else ["pillars", "ranking"],
        "structure": ["categories"] if mostly_levels else [],
    }
    return [name for name in dict.fromkeys([*leading.get(summary["question"], ()), *has]) if has[name]]


def _of_the_model(analysis: Analysis) -> Summary:
    """Return the summary's keys on the spectrum with the model's values, for rows that are only scored."""
    spectrum = analysis.model.spectrum
    return {"own_k": analysis.model.k, "eigenvalues": spectrum.eigenvalues, "shares": spectrum.shares, "k_by_rule": {}}


def write_comparison(summary: Summary, title: str, folder: Path, cache: Path | None) -> None:
    """Write report.html and methods.png for a comparison of methods."""
    spec = charts.methods(summary["methods"])
    page = _page("compare.html", title, summary, {"specs": {"methods": spec}, "datasets": {}}, cache)
    write_page(folder, page, {"methods": spec | {"width": 620}})


def write_page(folder: Path, page: str, pictures: dict[str, charts.Spec]) -> None:
    """Write the page as report.html, and each chart as a PNG named by its key."""
    (folder / "report.html").write_text(page, encoding="utf-8")
    for name, spec in pictures.items():
        _write_picture(spec, folder / f"{name}.png")


def _page(template: str, title: str, summary: Summary, data: dict[str, Any], cache: Path | None, **parts: Any) -> str:
    return templates.get_template(template).render(
        title=title,
        s=summary,
        data=plain(data) | {"config": charts.CONFIG},
        charts=data["specs"],
        runtime=Markup(chart_script(cache)),
        **parts,
    )


def _write_picture(spec: charts.Spec, path: Path) -> None:
    whole = plain(spec) | {"config": charts.CONFIG, "background": "white", "padding": 12}
    # The renderer aborts on a character that XML forbids.
    text = _NOT_IN_XML.sub(lambda found: found[1] or "?", json.dumps(whole))
    path.write_bytes(painter.png(text))


@functools.cache
def chart_script(cache: Path | None) -> str:
    """Return Vega and Vega-Lite as one script, from the ``cache`` folder if it is there.

    Bundling takes a second, and is the same for every run.
    """
    cached = cache and cache / f"vega-{version('vl-convert-python')}.js"
    if cached and cached.exists():
        return cached.read_text(encoding="utf-8")
    with closing(Painter()) as bundler:  # a process that only waits for a run should not keep one
        script = bundler.script().replace("</script", r"<\/script")
    if cached:
        durable.write_whole(cached, script)
    return script
