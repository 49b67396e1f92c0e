"""Is this component real? Find what makes a leading component an artefact, and try the remedies on the sample."""

from collections.abc import Callable, Iterator
from enum import StrEnum
from functools import cached_property

import numpy as np
from attrs import evolve, frozen

from eigenline.core import Array, Indices, artefacts
from eigenline.core.leading import leading_axes
from eigenline.core.moments import Rows
from eigenline.core.outliers.bulk import Bulk
from eigenline.core.scaling import Scaling
from eigenline.core.timeline import Timeline
from eigenline.model.model import Model
from eigenline.prepare.columns import Columns
from eigenline.prepare.preparation import Encoding
from eigenline.prepare.times import timeline_of
from eigenline.prepare.transforms import CIRCLE
from eigenline.sources.block import Block
from eigenline.sources.changes import DIFF, RETURN, change

ROBUST = "robust"
_LEAST_ROWS, _EXAMINED = 20, 2
_BY_CHANCE = 8  # times their share of the rows, which is what the furthest normal rows hold of a component
_NO_ROWS = np.empty(0, np.intp)


class Cause(StrEnum):
    """What can make a component, in the order in which each is looked for."""

    TIME = "time"
    TOTAL = "total"
    SKEW = "skew"
    FEW_ROWS = "few rows"
    GROUP = "group"


@frozen(eq=False)
class Artefact:
    """A component that one cause accounts for."""

    cause: Cause
    component: int
    share: float  # of the component's variance
    rows: Block  # that make it, furthest first, if the cause is some rows
    sampled: int  # the number of rows that were examined
    remedy: str | None = None  # a transform or `ROBUST`, which was tried and cured it
    share_after: float | None = None  # the most that the cause then accounts for of a leading component


@frozen(eq=False)
class _View:
    """The sampled rows, and their leading components under one preparation."""

    sample: Block
    columns: Columns
    standardize: bool
    loadings: Array  # features by components
    scores: Array  # rows by components, centred
    is_robust: bool = False  # whether these are the rows of the bulk already

    @classmethod
    def fit(cls, sample: Block, columns: Columns, standardize: bool) -> "_View":
        """Return the components of the sample alone, with its gaps at the mean."""
        features = Encoding.fit(columns, sample.values).encode(sample)
        scaled = Scaling.fit(Rows((features,)), standardize, columns.coding).apply(features)
        loadings = leading_axes(scaled, _EXAMINED)
        return cls(sample, columns, standardize, *_strong(loadings, scaled @ loadings, float(np.vdot(scaled, scaled))))

    @cached_property
    def timeline(self) -> Timeline | None:
        return timeline_of(self.sample, self.columns)

    @cached_property
    def numbers(self) -> Array:
        return self.sample.values[:, : len(self.columns.inputs)]

    @cached_property
    def skewed(self) -> Array:
        """Return whether each feature is a number with a long tail, that no transform has shortened."""
        columns = self.columns
        names = {
            name
            for name, is_skewed in zip(columns.inputs, artefacts.skewed_columns(self.numbers), strict=True)
            if is_skewed
        }
        names -= {*columns.transforms, *columns.changes}
        return np.array([origin.column in names for origin in columns.origins])

    def under(self, remedy: str) -> "_View | None":
        """Return the same rows as that remedy would leave them, or None if it cannot be used on them."""
        sample, columns = self.sample, self.columns
        circles = {name: kind for name, kind in columns.transforms.items() if kind == CIRCLE}
        if remedy == ROBUST and self.is_robust:
            return None
        if remedy == ROBUST:
            features = Encoding.fit(columns, sample.values).encode(sample)
            in_the_bulk = np.flatnonzero(Bulk.fit(features).holds(features))
            return _View.fit(sample.take(in_the_bulk), columns, self.standardize)
        if columns.changes or (columns.lags and remedy != "log"):
            return None
        everywhere = {name: remedy for name in columns.inputs if name not in circles and name not in columns.constants}
        if remedy not in (DIFF, RETURN):
            return _View.fit(sample, evolve(columns, transforms=everywhere | circles), self.standardize)
        if not self.timeline or len(self.timeline.ties) or len(self.timeline.steps[0]) < _LEAST_ROWS:
            return None
        earlier, later = self.timeline.steps
        changed, at = sample.take(later), [columns.inputs.index(name) for name in everywhere]
        changed.values[:, at] = change(remedy, changed.values[:, at], sample.values[earlier][:, at])
        return _View.fit(changed, evolve(columns, transforms=circles, changes=everywhere), self.standardize)


def _strong(loadings: Array, scores: Array, total: float) -> tuple[Array, Array]:
    """Return the loadings and centred scores of the components with at least an average feature's variance."""
    scores = scores - scores.mean(0)
    strong = (scores**2).sum(0) > total / len(loadings)
    return loadings[:, strong], scores[:, strong]


def _by_time(view: _View, component: int) -> tuple[float, Indices]:
    return artefacts.share_of_time(view.scores[:, component], view.timeline) if view.timeline else 0.0, _NO_ROWS


def _by_total(view: _View, component: int) -> tuple[float, Indices]:
    return artefacts.share_of_total(view.scores[:, component], np.nansum(view.numbers, 1)), _NO_ROWS


def _by_furthest(view: _View, component: int) -> tuple[float, Indices]:
    scores, weights = view.scores[:, component], view.sample.weights_or_ones
    rows = artefacts.furthest_rows(scores, weights)
    return artefacts.share_of_rows(scores, rows, weights), rows


def _by_group(view: _View, component: int) -> tuple[float, Indices]:
    scores = view.scores[:, component]
    rows = artefacts.outlying_group(scores)
    return artefacts.share_of_rows(scores, rows, view.sample.weights_or_ones), rows


def _holds_counts(view: _View, component: int) -> bool:
    return not view.columns.changes and artefacts.are_counts(view.numbers)


def _rests_on_skew(view: _View, component: int) -> bool:
    return bool(view.skewed @ view.loadings[:, component] ** 2 > 0.5)


def _changes_to_try(view: _View) -> list[str]:
    """Return the kinds of change to try. `return` is first if the values are positive, and move more when high."""
    assert view.timeline
    before, after = (view.numbers[rows] for rows in view.timeline.steps)
    if (view.numbers <= 0).any() or not len(before):
        return [DIFF]
    moved = (after != before) & np.isfinite(after - before)
    levels = np.log(np.where(moved, before, 1))
    sizes = np.log(np.where(moved, np.abs(after - before), 1))
    levels = moved * (levels - levels.sum(0) / np.maximum(moved.sum(0), 1))
    # The slope of the one on the other is 1 if steps are in proportion to the level, and 0 if they ignore it.
    return [RETURN, DIFF] if np.vdot(levels, sizes) > np.vdot(levels, levels) / 2 else [DIFF, RETURN]


@frozen
class _Suspect:
    """How to tell one cause, and what might cure it."""

    cause: Cause
    measure: Callable[[_View, int], tuple[float, Indices]]  # its share of a component, and the rows behind that
    bar: float  # the share from which the component is an artefact
    remedies: Callable[[_View], list[str]]
    applies: Callable[[_View, int], bool] = lambda view, component: True


_SUSPECTS = (
    _Suspect(Cause.TIME, _by_time, 0.7, _changes_to_try),
    _Suspect(Cause.TOTAL, _by_total, 0.8, lambda view: ["counts"], _holds_counts),
    _Suspect(Cause.SKEW, _by_furthest, 0.3, lambda view: ["log"], _rests_on_skew),
    _Suspect(Cause.FEW_ROWS, _by_furthest, 0.5, lambda view: [ROBUST]),
    _Suspect(Cause.GROUP, _by_group, 0.5, lambda view: [ROBUST]),
)


def diagnose(model: Model, sample: Block) -> Artefact | None:
    """Return what makes PC1 or a kept PC2 an artefact, if anything. ``sample`` holds the columns as read."""
    spectrum = model.spectrum
    loadings = spectrum.loadings[:, : min(model.k, _EXAMINED)]
    scores = model.scaling.project(model.preparation.encoding.encode(sample), loadings)
    strong = _strong(loadings, scores, spectrum.total * (len(sample) - 1))
    view = _View(sample, model.columns, model.scaling.standardize, *strong, model.preparation.robust)
    return next(_artefacts(view), None)


def advised_transform(columns: Columns, sample: Block, standardize: bool) -> str | None:
    """Return the transform that `diagnose` would advise for a model of these columns, if any."""
    found = next(_artefacts(_View.fit(sample, columns, standardize)), None)
    return found.remedy if found and found.remedy != ROBUST else None


def _artefacts(view: _View) -> Iterator[Artefact]:
    sampled = len(view.sample)
    for suspect in _SUSPECTS if sampled >= _LEAST_ROWS else ():
        for component in range(view.scores.shape[1]):
            share, rows = suspect.measure(view, component)
            bar = suspect.bar if suspect.cause is Cause.GROUP else max(suspect.bar, _BY_CHANCE * len(rows) / sampled)
            if share >= bar and suspect.applies(view, component):
                cure = _cure(view, suspect, min(bar, share / 2))
                if suspect.cause is Cause.SKEW and not cure[0]:  # so it was not skew, and may be a few rows
                    continue
                yield Artefact(suspect.cause, component, share, view.sample.take(rows), sampled, *cure)


def _cure(view: _View, suspect: _Suspect, enough: float) -> tuple[str | None, float | None]:
    """Return the first remedy that brings the cause's share of each leading component under ``enough``, and that
    share.
    """
    for remedy in suspect.remedies(view):
        if (after := view.under(remedy)) and after.scores.size:
            share = max(suspect.measure(after, component)[0] for component in range(after.scores.shape[1]))
            if share < enough:
                return remedy, share
    return None, None
