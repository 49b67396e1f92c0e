"""What a reader should know before trusting a result, in plain sentences."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, assert_never

import numpy as np
import pandas as pd

from eigenline.core.cross_validation.predictors import TrainingRows
from eigenline.core.orientation import tied_groups
from eigenline.core.outliers.bulk import LEAST_ROWS
from eigenline.core.ranking.ranks import opposing
from eigenline.model.notes import Note, Topic
from eigenline.pipeline.analysis import Analysis
from eigenline.prepare.categories import RARE_SHARE
from eigenline.report.sentences import index, suitability
from eigenline.words import count, listing, quoted

_FEW_ROWS = 60
_WEAK_SHARE, _MUCH_FILLED = 0.4, 0.25  # of the variance in PC1; of a period's cells


def sentence(note: Note) -> str:
    """Return a note in words."""
    named, figures = listing(note.columns), note.figures
    match note.topic:
        case Topic.NO_STRUCTURE:
            kept = count(figures["k"], "component")
            return (
                f"The rule {figures['rule']} finds no shared structure, so all {kept} are kept and nothing is reduced."
            )
        case Topic.ONLY_DRIFT:
            return (
                f"The rule {figures['rule']} finds no shared structure that columns drifting by themselves would not "
                "show. The kept components sum up these rows, and may not hold for later ones. A longer span can tell."
            )
        case Topic.K_CAPPED:
            return f"k is {figures['reason']}."
        case Topic.STILL_RISING:
            return f"The held-out score was still rising at k = {figures['k']}; allow more components to try further."
        case Topic.NO_TARGET:
            return f"{count(figures['rows'], 'row has', 'rows have')} no target: scored, but not used to choose k."
        case Topic.COPIES:
            return f"{count(figures['rows'], 'row repeats', 'rows repeat')} another. Copies stay in one fold."
        case Topic.TARGET_COPIED:
            return f"Left out as a copy of the target, which would predict itself: {named}. Include one to keep it."
        case Topic.MOSTLY_EMPTY:
            return f"Left out as more than {figures['cap']:.0%} empty: {named}. Include one to have its gaps filled."
        case Topic.BY_AVERAGE_TARGET:
            return f"Too many levels for a column each, so each level stands for its average target: {named}."
        case Topic.TELLING_GAPS:
            return f"Being empty predicts the target, and so is a feature of its own, in {named}."
        case Topic.CODED_CATEGORIES:
            return f"Used as amounts, but far more telling as levels: {named}. If these are codes, pass --category."
        case Topic.MAY_BE_COUNTS:
            return f"If {named} says how many rows each one stands for, name it in --count, so that they all count."
        case Topic.TARGET_IS_NUMBERS:
            why = "inferred; setting the task to classification overrides it" if figures["inferred"] else "as asked"
            return f"The target {quoted(named)} is treated as numbers ({why})."
        case Topic.TARGET_IS_CLASSES:
            why = "inferred; setting the task to regression overrides it" if figures["inferred"] else "as asked"
            number = len(figures["classes"])
            classes = listing(
                (f"{label:g}" if isinstance(label, float) else quoted(label) for label in figures["classes"]), 10
            )
            return f"The target {quoted(named)} is treated as {number} classes, {classes} ({why})."
        case Topic.RARE_CLASSES:
            rare = listing(map(str, figures["classes"]))
            return f"Classes too rare to cross-validate were not used to choose k: {rare}."
        case Topic.CLASSES_ALIKE:
            alike = listing(map(quoted, figures["classes"]))
            return f"These differ only in letter case, and count as different classes: {alike}."
        case Topic.CIRCLES:
            return f"Read as a bearing, on which 359 is next to 0: {named}. The transform none undoes that."
        case Topic.IDS_DIFFER:
            ids = count(figures["both"], "id")
            return (
                f"Moves count places among the {ids} of both nights ({figures['gone']:,} gone, {figures['new']:,} new)."
            )
    assert_never(note.topic)


def about_table(analysis: Analysis) -> Iterator[str]:
    """Yield the notes on how the table was read and filled, which need no decomposition."""
    checked = analysis.checked
    rows, columns = checked.stats.digest.count, len(checked.columns.features)
    yield from checked.notes
    yield from map(sentence, checked.findings)
    unchanged = dict.fromkeys(checked.columns.as_given(checked.columns.changes), checked.table.first_rows)
    if filled := Counter(checked.filled) - Counter(unchanged):  # a first row's gaps have their own note
        how = "from the rest of the row" if analysis.preparation.imputer else "with the column's mean"
        how += " for PCA, and skipped in the index" if analysis.settings.index else ""
        yield f"{count(sum(filled.values()), 'missing cell')} filled {how}: {_tallied(filled)}."
    for name, levels in checked.unseen.items():
        yield f"{name} has levels that the model never saw, scored as its rare or missing ones are: {_tallied(levels)}."
    pooled = {
        category.name: len(category.rare)
        for category in checked.columns.categories
        if category.rare and category.steps is None
    }
    if pooled and analysis.own_fit:
        yield f"Levels of under {RARE_SHARE:.0%} of the rows were pooled, in {_tallied(pooled)}."
    if columns >= rows > 1 and not analysis.only_applies:
        yield (
            f"The table is wide: {'more columns than' if columns > rows else 'as many columns as'} rows ({columns:,} "
            f"and {rows:,}). At most {count(rows - 1, 'component')} can have variance, "
            "their shares are overstated, and "
            "the loadings are uncertain. KMO and Bartlett's test are undefined."
        )


def _tallied(sizes: Mapping[Any, int]) -> str:
    return listing(f"{name} ({size:,})" for name, size in sorted(sizes.items(), key=lambda item: -item[1]))


def _about_the_bulk(in_the_bulk: int, rows: int) -> str:
    if rows < LEAST_ROWS:
        return f"A robust fit needs {LEAST_ROWS} rows to tell an outlier, so this is the plain one."
    if in_the_bulk == rows:
        return "The robust fit found no row far enough from the others to leave out, so it equals the plain one."
    return (
        f"The fit is robust: the means, components and limits are those of {in_the_bulk:,} of the {rows:,} rows, "
        f"without {count(rows - in_the_bulk, 'row that lies', 'rows that lie')} far from those. Every row is scored."
    )


def about_fit(analysis: Analysis) -> Iterator[str]:
    """Yield the notes on how far the fit can be trusted, such as few rows, sampling or dominant units."""
    model, rows, features = analysis.model, analysis.features.digest.count, analysis.features
    spectrum, names = model.spectrum, model.columns.features
    if not features.is_complete:
        every = "use no sample" if model.preparation.robust else "use every row"
        yield (
            f"The spectrum and scores {every}. The limits, rank intervals and plots use a seeded sample of "
            f"{len(features.sample):,}."
        )
    if analysis.night and (counters := analysis.night.examined.night.usual.counters):
        yield f"Watched by their increments, as meters that only rise: {listing(counters)}. Scores use their readings."
    if not analysis.own_fit:
        return
    if model.preparation.robust:
        yield _about_the_bulk(rows, analysis.checked.stats.digest.count)
    if spectrum.partial:
        yield (
            f"The spectrum is partial: a randomized SVD found the first {spectrum.rank} components of this large table."
        )
    if len(names) < rows and (rows < _FEW_ROWS or rows < 5 * len(names)):
        yield (
            f"{count(rows, 'row')} are few for {len(names):,} {'features' if model.columns.vectors else 'columns'}: "
            "a weak component can be missed, "
            "and loadings are rough."
        )
    yield from _dominant_units(analysis)
    yield from suitability.notes(analysis)
    if model.predictor and isinstance(model.predictor.fitted, TrainingRows):
        yield (
            f"{model.predictor.learner} predicts from the rows that it was fitted to, so the model holds the scores "
            f"and the {model.predictor.target} of {count(model.predictor.rows, 'row')}. Share it as you would those."
        )
    if model.monitor.set_aside:
        far = count(model.monitor.set_aside, "row lies", "rows lie")
        harm = " Such rows can bend the components, or hide a column from them: correct them, or try --robust."
        yield f"{far} far outside the rest, and had no part in the limits for flags." + (
            "" if analysis.settings.robust else harm
        )


def _dominant_units(analysis: Analysis) -> Iterator[str]:
    """Yield a note if PC1 or PC2 is only the few columns with the largest units, for want of standardizing."""
    model = analysis.model
    if model.scaling.standardize:
        return
    variances = model.scaling.deviation**2
    for component in range(min(model.k, 2)):
        squares = model.spectrum.loadings[:, component] ** 2
        order = np.argsort(-squares)
        few = order[: int((np.cumsum(squares[order]) < 0.9).sum()) + 1]
        if len(few) <= max(1, min(3, len(squares) // 2)) and variances[few].min() > 4 * np.quantile(variances, 0.4):
            names = listing(model.columns.features[at] for at in few)
            yield (
                f"PC{component + 1} is only {names} ({squares[few].sum():.0%} of its weight), "
                "because the columns were not "
                "standardized and that is where the largest units are. "
                "Standardize them unless units are shared."
            )


def _about_the_component(analysis: Analysis) -> Iterator[str]:
    """Yield notes on ranking by a component: opposed directions, a near-tie, a weak PC1, and empty rows."""
    model, ranking = analysis.model, analysis.ranking
    spectrum, names = model.spectrum, np.array(model.columns.labels)
    if (against := opposing(model.ranking_weights, model.directions)).any():
        yield (
            f"The weight of {listing(dict.fromkeys(names[against].tolist()))} opposes the declared direction: "
            "doing better there lowers "
            "the score. Compare with the rank under equal weights."
        )
    if np.count_nonzero(model.mixture) == 1:
        used = len(model.mixture) - 1
        group = next(
            group for group in tied_groups(spectrum.eigenvalues[: spectrum.rank], 4 * spectrum.rows) if used in group
        )
        if len(group) > 1:
            other = used + 1 if used + 1 in group else used - 1
            yield (
                f"PC{used + 1} is too close to PC{other + 1} to rank on ({spectrum.shares[used]:.0%} and "
                f"{spectrum.shares[other]:.0%} of the variance): other rows could swap or mix them."
            )
        elif used == 0 and spectrum.shares[0] < _WEAK_SHARE:
            yield (
                f"PC1 holds only {spectrum.shares[0]:.0%} of the variance, so it is weak as a single ranking. "
                "Ranking by all the kept components, or by a declared index, uses more."
            )
    if len(empty := ranking.ids[model.columns.gaps(ranking.listed).all(1)]):
        lacking = "No change to go by" if model.columns.changes else "No value at all"
        yield f"{lacking}, and so ranked as the average: {listing(map(str, empty))}."


def _filled_share(listed: pd.DataFrame, analysis: Analysis) -> float:
    return float(listed["filled_cells"].mean()) / len(analysis.model.columns.names)


def about_ranking(analysis: Analysis) -> Iterator[str]:
    """Yield the notes on what weakens the ranking, and on what ranking.csv leaves out."""
    ranking = analysis.ranking
    yield from (index.notes if analysis.model.index else _about_the_component)(analysis)
    yield from map(sentence, ranking.findings)
    if ranking.period and (share := _filled_share(ranking.latest.frame, analysis)) > _MUCH_FILLED:
        yield f"{share:.0%} of the latest period's cells are missing, so its ranks and moves rest on few columns."
    keys = ranking.frame.iloc[:, 1 : 3 if ranking.period else 2]
    if not ranking.is_complete and ranking.period and ranking.latest.is_complete:
        yield f"ranking.csv holds the latest periods ({len(ranking.frame):,} rows); scores.parquet has every rank."
    elif not ranking.is_complete:
        yield (
            f"ranking.csv holds the two ends ({len(ranking.frame):,} rows), with intervals estimated from the sample; "
            "scores.parquet has every row's rank."
        )
    elif len(repeated := ranking.ids[keys.duplicated()].dropna().unique()):
        yield f"Some ids name more than one row: {listing(map(str, repeated), 3)}."
