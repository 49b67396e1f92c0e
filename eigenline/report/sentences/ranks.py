"""The ranking as the summary holds it, in a sentence, and as the report's table."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from eigenline.core import Array
from eigenline.model.index import PILLAR, SUBINDEX
from eigenline.model.model import Model
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.fit.directions import declared_directions
from eigenline.pipeline.rank.ranking import ADDS, OTHER_COLUMNS
from eigenline.pipeline.score.naming import Naming
from eigenline.report import Section
from eigenline.report.sentences import periods
from eigenline.report.sentences.components import in_words, leading_vectors
from eigenline.sources.messy.dates import looks_like_date
from eigenline.words import count, listing, shortened

NORMALIZATIONS = {"z": "z-scores", "minmax": "min-max"}
_RIVALS = 10  # a row further down has an interval that only shows how unsure its own place is
_SHOWN_AT_EACH_END, _MOST_RANKED, _MOST_PILLARS, _LONGEST_TEXT = 5, 5000, 5, 120


def is_asked_for(analysis: Analysis) -> bool:
    """Return whether an option says what to rank by, or within which periods."""
    model = analysis.model
    return bool(model.directions.any() or analysis.periods or model.settings["rank_by"].upper() != "PC1")


def makes_sense(analysis: Analysis) -> bool:
    """Return whether to show the ranking: it was asked for or the rows have names, and they are not dates."""
    has_ids, ids = "id" in analysis.checked.columns.side, analysis.ranking.latest.ids.dropna()
    if Naming(analysis.checked).by_date or (has_ids and all(looks_like_date(str(row_id)) for row_id in ids[:_RIVALS])):
        return False
    # An id that most rows share with others, as a customer's on order lines, names no row.
    has_meaning = not leading_vectors(analysis.model, analysis.model.ranking_weights)
    return is_asked_for(analysis) or (has_meaning and has_ids and 2 * ids.nunique() > len(ids))


def section(analysis: Analysis) -> Section:
    """Return the summary's ``ranking``: what it is by, what first place means, and the top and bottom rows."""
    model, ids = analysis.model, analysis.ranking.latest.ids
    names, frame = np.array(model.columns.labels), analysis.ranking.latest.frame.dropna(subset="score")
    scores = _as_shown(frame["score"])

    def rows(positions: range) -> list[Section]:
        shown = [name for name in ("rank", "score", "rank_low", "rank_high", "rank_pca", "move") if name in frame]
        records = frame[shown].iloc[positions].to_dict("records")
        named = ["" if pd.isna(row_id) else row_id for row_id in ids.iloc[positions].tolist()]
        cells = zip(named, records, scores.iloc[positions], strict=True)
        return [{"id": row_id, **record, "score_text": text} for row_id, record, text in cells]

    top, by = min(_SHOWN_AT_EACH_END, len(frame)), model.component(len(model.mixture) - 1)
    return {
        "by": "the index"
        if model.index
        else "the variance-weighted index"
        if model.settings["rank_by"] == "index"
        else by,
        "shown": makes_sense(analysis),
        "anchored": bool(model.directions.any()),
        "first_is": in_words(model, model.ranking_weights),
        "lower_is_better": pd.unique(names[model.directions < 0]).tolist(),
        "higher_is_better": pd.unique(names[model.directions > 0]).tolist(),
        "id": ids.name,
        "moves_since": analysis.ranking.since,
        **({"period": periods.section(analysis.ranking)} if analysis.periods else {}),
        "top": rows(range(top)),
        "bottom": rows(range(max(len(frame) - _SHOWN_AT_EACH_END, top), len(frame))),
    }


def _as_shown(scores: pd.Series) -> pd.Series:
    """Return the scores as text, to four digits of the largest.

    Every page and the terminal show this text, so that they round alike.
    """
    return scores.map(f"{{:z.{_decimals(scores)}f}}".format, na_action="ignore").fillna("")


def _decimals(scores: pd.Series) -> int:
    largest = np.fmax.reduce(scores.abs().to_numpy(), initial=0) or 1
    return int(np.clip(3 - np.floor(np.log10(largest)), 0, 20))


def name_of(analysis: Analysis, row_id: object) -> str:
    """Return a row's id for a sentence: after its column's name if it is a number, and quoted if it has a comma."""
    if str(row_id).isdigit():
        return f"{analysis.checked.columns.side.get('id', 'Row')} {row_id}"
    return f"“{row_id}”" if ", " in str(row_id) else str(row_id)


def sentences(analysis: Analysis, ranking: Section) -> list[str]:
    """Return the headline's sentences on the ranking, which in a panel are about the latest period."""
    first, *rest = _about_the_top(analysis, ranking)
    if not (period := ranking.get("period")):
        return [first, *rest]
    is_bare_number = str(period["latest"]).isdigit() and len(str(period["latest"])) < 4  # "week 12", but "2024"
    when = f"{period['column']} " if is_bare_number else ""
    return [f"In {when}{period['latest']}: {first}", *periods.sentences(period), *rest]


def _about_the_top(analysis: Analysis, ranking: Section) -> list[str]:
    """Return sentences on who is first, how sure that is, and what first means."""
    if not (top := ranking["top"]):
        return ["No row has any of the indicators, so none is ranked."]
    frame, leader = analysis.ranking.latest.frame, name_of(analysis, top[0]["id"])
    tied = int((frame["rank"] == 1).sum()) - 1
    leader += f" (tied with {count(tied, 'other')})" if tied else ""
    if not ranking["anchored"]:
        return [
            f"{leader} is highest on {ranking['by']}, which means {ranking['first_is']}. "
            "Rank 1 is highest, not best, until a column is declared lower-is-better or higher-is-better."
        ]
    behind = [name_of(analysis, row["id"]) for row in top[1:3] if not tied]
    said = [f"{leader} ranks first on {ranking['by']}{f', ahead of {listing(behind)}' if behind else ''}."]
    if gaps := frame["filled_cells"].iloc[0]:
        what = "indicators" if analysis.model.index else "columns, which were filled"
        said[0] += f" It lacks {gaps} of the {len(analysis.model.columns.names)} {what}."
    close = (frame["rank_low"] == 1) & (frame["rank"] > 1) & (frame["rank"] <= _RIVALS)
    if rivals := [name_of(analysis, row_id) for row_id in analysis.ranking.latest.ids[close.fillna(False)]]:
        why = "other weights or the other normalization" if analysis.model.index else "other rows or columns"
        said.append(f"With {why}, first place could also go to {listing(rivals, 3, 'or')}.")
    if analysis.model.index:
        return said
    return [*said, *_about_directions(analysis.model)]


def _about_directions(model: Model) -> Iterator[str]:
    """Yield a sentence on the directions that the user declared, and one on those that merely go with them."""
    names, asked = np.array(model.columns.labels), model.settings
    declared = declared_directions(model.columns, asked["lower_is_better"], asked["higher_is_better"], "The model")

    def ways(directions: Array, words: str) -> str:
        sides = {"lower": names[directions < 0].tolist(), "higher": names[directions > 0].tolist()}
        return "; ".join(
            f"{way} {words} {listing(dict.fromkeys(columns), 10)}" for way, columns in sides.items() if columns
        )

    if declared.any():
        yield f"Here {ways(declared, 'is better in')}."
    if others := ways(np.where(declared == 0, model.directions, 0), "in"):
        yield f"Of the columns with no declared direction, the ranking rewards being {others}."


def table(analysis: Analysis) -> dict[str, Any]:
    """Return the report's ranking table: its headings with their CSS classes, and each row's cells as text.

    The id is the second column, and any period the third.
    """
    frame, index = analysis.ranking.frame, analysis.model.index
    if period := analysis.ranking.period:  # as many of the latest periods as fit whole
        whole = frame[:_MOST_RANKED][lambda head: ~head[period].isin(frame[period][_MOST_RANKED:])]
        frame = whole if len(whole) else analysis.ranking.latest.frame
    if len(frame) > _MOST_RANKED:
        frame = frame.iloc[np.r_[: _MOST_RANKED // 2, -(_MOST_RANKED // 2) : 0]]

    def text(name: str) -> pd.Series:
        return frame[name].astype("string").fillna("").str[:_LONGEST_TEXT]

    def span(suffix: str = "") -> pd.Series:
        low, high = text(f"rank_low{suffix}"), text(f"rank_high{suffix}")
        return low.where(low == high, low + "–" + high)

    columns = [
        ("Rank", "", text("rank")),
        (analysis.ranking.ids.name, "text", text(frame.columns[1])),
        *([(period, "text", text(period))] if period else []),
        ("Score", "", _as_shown(frame["score"])),
        ("90% interval", "", span()),
    ]
    if index:
        other = next(how for how in NORMALIZATIONS if how != index.normalize)
        columns += [("By PCA", "", text("rank_pca")), (f"By {NORMALIZATIONS[other]}", "wide", text(f"rank_{other}"))]
        parts = [name for name in index.structure.score_names[:-1] if name.startswith(PILLAR)]
        parts = parts if len(parts) <= _MOST_PILLARS else [SUBINDEX + name for name in index.structure.subindices]
        parts = parts[:_MOST_PILLARS]
        titles = shortened([name.partition(": ")[2] for name in parts], 18)
        columns += [(title, "wide", _as_shown(frame[name])) for title, name in zip(titles, parts, strict=True)]
    else:
        columns += [
            ("Percentile", "wide", frame["percentile"].map("{:.1f}".format)),
            ("By rows", "wide", span("_by_rows")),
            ("By columns", "wide", span("_by_columns")),
            ("Equal weights", "wide", text("rank_equal_weights")),
            ("Adds most", "wide text", _adds_most(frame, analysis.ranking.itemized)),
        ]
    if period:  # to make room; ranking.csv has them
        columns = [column for column in columns if column[0] not in ("Percentile", "Equal weights", "Adds most")]
    if "move" in frame:
        moves = frame["move"].map(lambda move: "new" if pd.isna(move) else f"{move:+.0f}" if move else "0")
        columns += [("Move", "", moves), ("Moved by", "wide text", text("moved_by"))]
    return {
        "headings": [column[:2] for column in columns],
        "rows": list(zip(*(cells.tolist() for _, _, cells in columns), strict=True)),
        "periods": text(period).unique().tolist() if period else [],
        "sampled": len(frame) < analysis.ranking.rows,
    }


def _adds_most(frame: pd.DataFrame, itemized: list[str]) -> pd.Series:
    names = [name for name in itemized if name != OTHER_COLUMNS]
    amounts, labels = frame[[ADDS + name for name in names]].to_numpy(), shortened(names, 32)
    decimals = max(_decimals(frame["score"]) - 1, 0)
    leading = zip(amounts.tolist(), np.argsort(-np.abs(amounts), axis=1)[:, :2].tolist(), strict=True)
    return pd.Series([", ".join(f"{labels[at]}\u00a0{row[at]:+.{decimals}f}" for at in most) for row, most in leading])
