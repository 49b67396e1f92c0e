"""Which of the user's columns a model reads, and which features each of them becomes."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from attrs import Factory, evolve, frozen

from eigenline.core import AnyArray, Indices
from eigenline.core.lags import lagged_names
from eigenline.core.scaling import Coding, is_constant
from eigenline.prepare.categories import MISSING, Category
from eigenline.prepare.stats import TableStats
from eigenline.prepare.transforms import CIRCLE
from eigenline.schemas.contract import Contract
from eigenline.sources.block import Block
from eigenline.sources.columns.roles import Roles
from eigenline.sources.vectors import element_names
from eigenline.words import listing

EMPTY = "empty"  # why a column with no value is excluded


class Feature(NamedTuple):
    """Where a feature comes from: its place among the encoded columns, the user's column, and any level."""

    slot: int  # among a block's columns, followed by the cosines, the categories' features and the gaps'
    column: str  # the user's
    level: str = ""
    is_element: bool = False  # of the vector in ``column``


@frozen(eq=False)
class Columns:
    """The user's columns that a model reads, the features that they become, and why the others are left out."""

    inputs: list[str]  # the numeric columns, constants included
    features: list[str]  # what is decomposed
    constants: dict[str, float] = Factory(dict)
    side: dict[str, str] = Factory(dict)  # role to column
    excluded: dict[str, str] = Factory(dict)
    lags: int = 0
    categories: Sequence[Category] = ()
    transforms: Mapping[str, str] = Factory(dict)  # column to kind
    telling_gaps: Sequence[str] = ()  # the columns in which being empty is a feature too
    vectors: Mapping[str, int] = Factory(dict)  # the length of each column of lists, whose elements are inputs
    changes: Mapping[str, str] = Factory(dict)  # column to "diff" or "return", which is taken as the rows are read
    is_panel: bool | None = None  # whether changes are taken within each id; None until a table has shown that

    def without_constants(self, stats: TableStats) -> "Columns":
        """Return the columns with every feature that varies in these rows, and the constant columns set aside."""
        still, means = is_constant(stats.digest), stats.digest.mean.value
        constants = {name: float(means[index]) for index, name in enumerate(self.inputs) if still[index]}
        reasons = {name: f"constant at {value:g}" for name, value in constants.items()}
        transforms = {name: kind for name, kind in self.transforms.items() if name not in constants}
        excluded = {name: reason for name, reason in self.excluded.items() if name not in self.constants} | reasons
        columns = evolve(self, constants=constants, excluded=excluded, transforms=transforms)
        still_slots = set(np.flatnonzero(np.tile(still[: len(self.inputs)], self.lags + 1)).tolist())
        varying = [name for name, feature in columns.layout.items() if feature.slot not in still_slots]
        return evolve(columns, features=varying)

    @property
    def roles(self) -> Roles:
        """Return the roles by which a later table is read."""
        return Roles(self.inputs, self.side, self.excluded, [category.name for category in self.categories])

    @property
    def empty(self) -> list[str]:
        """Return the columns that were left out for having no value when the model was fitted."""
        return [name for name, reason in self.excluded.items() if reason == EMPTY]

    @property
    def contract(self) -> Contract:
        """Return the contract that these columns imply: finite numbers, and each column's role."""
        return Contract.of(self.inputs, self.roles.text, self.side)

    @property
    def names(self) -> list[str]:
        """Return the columns that features come from, with each element of a vector by itself."""
        return [*self.inputs, *(category.name for category in self.categories)]

    @cached_property
    def elements(self) -> dict[str, tuple[str, int]]:
        """Return the vector of each element, and its place in that."""
        return {
            element: (name, index)
            for name, length in self.vectors.items()
            for index, element in enumerate(element_names(name, length))
        }

    def column_of(self, name: str) -> str:
        """Return the user's column that holds this one: an element's vector, and any other column itself."""
        return self.elements[name][0] if name in self.elements else name

    def as_given(self, names: Iterable[str]) -> list[str]:
        """Return these columns as the user knows them, with a vector once for all its elements."""
        return list(dict.fromkeys(map(self.column_of, names)))

    @property
    def left_out(self) -> dict[str, str]:
        """Return why each column is no feature, with the elements of a vector together."""
        reasons = {name: reason for name, reason in self.excluded.items() if name not in self.elements}
        for name, length in self.vectors.items():
            why = [self.excluded[element] for element in element_names(name, length) if element in self.excluded]
            title = name if len(why) == length else f"{len(why):,} of the {length:,} numbers in {name}"
            reasons |= {title: listing(dict.fromkeys(why), 2, "or")} if why else {}
        return reasons

    @property
    def read_names(self) -> list[str]:
        """Return the names of a block's numeric columns, lagged copies included."""
        return lagged_names(self.inputs, self.lags)

    @property
    def are_plain(self) -> bool:
        """Return whether the features are just some of a block's columns, as they are."""
        return not (self.categories or self.transforms or self.telling_gaps)

    @property
    def gap_features(self) -> list[str]:
        """Return the names of the features that are 1 where a cell is empty, which come last in `layout`."""
        return list(self.layout)[len(self.layout) - len(self.telling_gaps) :]

    def slots_of(self, kind: str) -> Indices:
        """Return the positions of a block's columns that take this transform, lagged copies included."""
        return np.flatnonzero([self.transforms.get(name) == kind for name in self.inputs] * (self.lags + 1))

    @cached_property
    def circles(self) -> Indices:
        """Return the positions of a block's columns that hold bearings."""
        return self.slots_of(CIRCLE)

    @cached_property
    def layout(self) -> dict[str, Feature]:
        """Return every possible feature by name, in the order of encoding, constant ones included."""
        names, origins = self.read_names, [(self.column_of(name), "") for name in self.inputs * (self.lags + 1)]
        for slot in self.circles:
            names[slot], cosine = f"{names[slot]} (sin)", f"{names[slot]} (cos)"
            names, origins = [*names, cosine], [*origins, origins[slot]]
        for category in self.categories:
            names += category.feature_names
            levels = category.levels if category.steps is None else [""] * len(category.feature_names)
            origins += [(category.name, level) for level in levels]
        names += [f"{name} (empty)" for name in self.telling_gaps]
        origins += [(f"{name} (empty)", "") for name in self.telling_gaps]
        layout: dict[str, Feature] = {}
        for slot, (name, origin) in enumerate(zip(names, origins, strict=True)):
            while name in layout:
                name += "'"
            layout[name] = Feature(slot, *origin, origin[0] in self.vectors)
        return layout

    @cached_property
    def origins(self) -> list[Feature]:
        """Return where each of `features` comes from."""
        return [self.layout[name] for name in self.features]

    @cached_property
    def feature_positions(self) -> Indices:
        """Return the position of each of `features` among the encoded columns."""
        return np.array([feature.slot for feature in self.origins], np.intp)

    @cached_property
    def level_groups(self) -> dict[str, Indices]:
        """Return the positions of the indicator features of each unordered category, by its name."""
        of_level = np.array(
            [feature.column if feature.level else "" for feature in self.origins] if self.categories else []
        )
        return {
            category.name: np.flatnonzero(of_level == category.name)
            for category in self.categories
            if category.steps is None
        }

    @cached_property
    def labels(self) -> list[str]:
        """Return what a sentence calls each feature: by its own name, or an element by its vector's."""
        pairs = zip(self.features, self.origins, strict=True)
        return [origin.column if origin.is_element else name for name, origin in pairs]

    @cached_property
    def vector_groups(self) -> dict[str, Indices]:
        """Return the features of each vector that has any."""
        groups = {name: np.flatnonzero([label == name for label in self.labels]) for name in self.vectors}
        return {name: features for name, features in groups.items() if len(features)}

    @cached_property
    def coding(self) -> Coding:
        """Return which features are indicators, and which are a sine and cosine pair, for scaling."""
        vectors = list(self.vector_groups.values())
        if self.are_plain:
            return Coding(vectors=vectors)
        width, at = len(self.inputs) * (self.lags + 1), self.feature_positions
        pairs = [np.flatnonzero(np.isin(at, (slot, width + n))) for n, slot in enumerate(self.circles) if slot in at]
        indicators = np.concatenate([np.empty(0, np.intp), *self.level_groups.values()])
        return Coding(indicators, np.array(pairs, np.intp).reshape(-1, 2), vectors)

    def gaps(self, block: Block) -> AnyArray:
        """Return a mask of the user's missing cells (rows by `names`)."""
        text = (category.codes(block.text[category.name]) == MISSING for category in self.categories)
        return np.column_stack([np.isnan(block.values[:, : len(self.inputs)]), *text])
