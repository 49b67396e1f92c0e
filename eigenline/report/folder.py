"""Everything that a result folder holds, written into its stage."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from eigenline.formats.fitted_rows import write_fitted_rows
from eigenline.formats.model import write_contract, write_model
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.score import scoring
from eigenline.report import tables
from eigenline.report.pages import run as page
from eigenline.report.painter import painter
from eigenline.report.summary import Summary
from eigenline.sinks import parts
from eigenline.sinks.folder import Stage
from eigenline.sinks.writing import SUMMARY, write_csv, write_summary


def write_result(
    analysis: Analysis,
    summary: Summary,
    stage: Stage,
    title: str,
    nights: Sequence[dict[str, Any]] = (),
    reconstruct: bool = False,
    cache: Path | None = None,
    place: int = 0,
    pictures: bool = True,
) -> None:
    """Write the scores, tables, model, report and summary into the stage.

    ``nights`` is a data set's past, and ``place`` the night's number in scores.parquet. ``cache`` is a folder that
    makes later reports quicker.
    """
    if pictures:
        painter.start()
    model, scored, visitor = analysis.model, analysis.scored, analysis.visitor
    ranks = [
        {**part_ranks, "night": np.broadcast_to(place, len(part_ranks["rank"]))} if place else part_ranks
        for part_ranks in analysis.ranks
    ]
    if reconstruct:
        rebuilt = scoring.derive(analysis.checked, model.columns.inputs, model.reconstruct, analysis.spool, visitor)
        parts.assemble(rebuilt, "reconstruction.parquet", stage, visitor)
    with ThreadPoolExecutor(2) as beside:
        scores = beside.submit(parts.assemble, scored.parts, "scores.parquet", stage, visitor, ranks)
        report, charts = page.report_of(analysis, summary, title, nights, cache)
        drawn = beside.submit(page.write_page, stage.folder, report, charts if pictures else {})
        for name, make in tables.TABLES.items():
            if (frame := make(analysis)) is not None:
                write_csv(frame, stage.folder / f"{name}.csv")
        write_model(model, stage.folder / "model")
        write_contract(analysis.checked.contract, stage.folder / "model")
        if analysis.fitted_rows:
            write_fitted_rows(analysis.fitted_rows, model.columns.inputs, stage.folder)
        scores.result()
        drawn.result()
    close_with(summary, stage, analysis.spool)


def close_with(summary: Summary, stage: Stage, spool: parts.Spool) -> None:
    """Clear the spool, and write the summary. It goes last, as it lists the files."""
    spool.clear()
    summary["files"] = sorted([*stage.files(), SUMMARY])
    write_summary(summary, stage.folder)
