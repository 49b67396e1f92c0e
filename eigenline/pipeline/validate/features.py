"""Which of a table's columns become features, and as what: from the settings and from the values."""

import re
from collections.abc import Mapping, Sequence

from attrs import evolve

from eigenline.core.scaling import is_constant
from eigenline.errors import InputError, option
from eigenline.model.index import Structure
from eigenline.model.notes import Note, Topic
from eigenline.pipeline.predict.prediction import Question, outcomes_of
from eigenline.pipeline.validate.leaks import copies_of_target
from eigenline.pipeline.validate.scanning import MOST_SPELLINGS
from eigenline.pipeline.validate.transforming import with_transforms
from eigenline.prepare.categories import UNSEEN, Category, declared, known_scales, nominal
from eigenline.prepare.columns import Columns
from eigenline.prepare.stats import TableStats, Tally
from eigenline.prepare.telling import MANY_LEVELS, Outcomes
from eigenline.prepare.transforms import CIRCLE
from eigenline.schemas.settings import Settings, parse_order
from eigenline.sources.block import Block
from eigenline.sources.columns import decided
from eigenline.sources.columns.names import Lookup, folded
from eigenline.sources.table import Table
from eigenline.sources.vectors import with_their_elements
from eigenline.words import listing, quoted

_FREQUENCY = re.compile(r"(?i)n|count|freq|frequency")


def choose_columns(
    read: Columns, stats: TableStats, settings: Settings, table: Table, index: Structure | None = None
) -> tuple[Columns, list[Category], list[Note]]:
    """Return a model's columns among those ``read``, the categories that only describe it, and the notes on both."""
    included = set(
        map(folded, [*with_their_elements(settings.include, read.vectors), *(index.indicators if index else ())])
    )
    outcomes = None if index else outcomes_of(stats, Question.of(settings, table.read_options))
    telling, giveaways = outcomes.telling_gaps(read.inputs) if outcomes else ([], [])
    copies = [*copies_of_target(read.inputs, stats), *giveaways]
    copies = [name for name in dict.fromkeys(copies) if folded(name) not in map(folded, settings.include)]
    sparse = {
        name: f"{share:.0%} empty"
        for name, share in _shares_missing(read, stats).items()
        if share > settings.max_missing + 1e-12 and folded(name) not in included and name not in (*telling, *copies)
    }
    left_out = sparse | dict.fromkeys(copies, "a copy of the target")
    inputs = [name for name in read.inputs if name not in left_out]
    numbers = evolve(read, inputs=inputs, excluded=read.excluded | left_out)
    tallies = {
        name: counts for name, counts in stats.tallies.items() if name not in copies and len(counts) <= MOST_SPELLINGS
    }
    ordered = _orders({name: counts for name, counts in tallies.items() if name not in sparse}, settings, table)
    ordered |= _declared_orders(settings.order, tallies, table.where)
    ordered = {name: counts for name, counts in ordered.items() if _varies(counts, tallies[name])}
    unordered = {
        name: found
        for name, counts in tallies.items()
        if name not in ordered and name not in sparse and (found := _category(name, counts, outcomes))
    }

    stats = stats.select(numbers.read_names)
    varying = int((~is_constant(stats.digest))[: len(numbers.inputs)].sum()) + len(ordered)
    shape = {"all": True, "none": False, "auto": bool(settings.target) or len(unordered) > varying or varying < 2}
    chosen = (unordered if shape[settings.categories] else {}) | (ordered if settings.categories != "none" else {})
    telling = list({read.column_of(name): name for name in telling}.values())  # one element speaks for its vector
    columns = evolve(
        numbers,
        categories=[chosen[name] for name in tallies if name in chosen],
        excluded={name: reason for name, reason in numbers.excluded.items() if name not in chosen},
        telling_gaps=[name for name in telling if name in numbers.inputs or name in chosen],
    )
    columns = with_transforms(columns, settings, stats, table.where).without_constants(stats)
    coded = outcomes.coded_categories(read.inputs) if outcomes else []
    noted = {
        Topic.TARGET_COPIED: copies,
        Topic.MOSTLY_EMPTY: [name for name in sparse if name in read.inputs],
        Topic.CIRCLES: [name for name, kind in columns.transforms.items() if kind == CIRCLE],
        Topic.BY_AVERAGE_TARGET: [category.name for category in columns.categories if category.predicts],
        Topic.TELLING_GAPS: columns.telling_gaps,
        Topic.CODED_CATEGORIES: [name for name in coded if name in columns.inputs and folded(name) not in included],
        Topic.MAY_BE_COUNTS: _may_be_counts(columns, stats.sample),
    }
    findings = [
        Note(topic, read.as_given(names), {"cap": settings.max_missing}) for topic, names in noted.items() if names
    ]
    return (
        columns,
        [category for category in unordered.values() if category.name not in chosen and category.steps is None],
        findings,
    )


def with_averages_of(columns: Columns, stats: TableStats, question: Question) -> Columns:
    """Return the columns with each average target of a level learned from these rows, if they can tell."""
    outcomes = outcomes_of(stats, question) if any(category.predicts for category in columns.categories) else None
    if not outcomes:
        return columns
    categories = [
        (category.predicts and outcomes.category(category.name)) or category for category in columns.categories
    ]
    return evolve(columns, categories=categories).without_constants(stats.select(columns.read_names))


def _orders(tallies: Mapping[str, Tally], settings: Settings, table: Table) -> dict[str, Category]:
    """Return the categories that hold a common scale or have an ordered type, unless named as plain categories."""
    open_to = {name: counts for name, counts in tallies.items() if folded(name) not in map(folded, settings.category)}
    typed = decided.recalled(decided.LEVELS, table.read_options)
    return known_scales(open_to) | {name: declared(name, typed[name]) for name in open_to if typed.get(name)}


def _varies(category: Category, counts: Tally) -> bool:
    return len({code for code in map(category.code, counts) if code >= 0}) > 1


def _category(name: str, counts: Tally, outcomes: Outcomes | None) -> Category | None:
    """Return unordered text with a column for each level; or as its average target, if many levels predict that."""
    by_target = outcomes.category(name) if outcomes and len(counts) > MANY_LEVELS else None
    return by_target if by_target and len(by_target.levels) > MANY_LEVELS else nominal(name, counts)


def _may_be_counts(columns: Columns, sample: Block) -> list[str]:
    """Return the columns that may count rows: a weight of whole numbers, or else a feature named like a frequency."""
    if "count" in columns.side:
        return []
    if sample.weights is not None:
        named = {columns.side["weight"]: sample.weights}
    else:
        named = {name: sample.values[:, at] for at, name in enumerate(columns.inputs) if _FREQUENCY.fullmatch(name)}
    return [
        name for name, values in named.items() if (values % 1 == 0).all() and values.min() >= 0 and values.max() > 1
    ]


def _shares_missing(read: Columns, stats: TableStats) -> dict[str, float]:
    """Return the share of each column's cells that are gaps, for numbers and text alike."""
    numbers = dict(zip(read.inputs, (1 - stats.digest.observed / stats.digest.count).tolist(), strict=False))
    return numbers | {name: counts[None] / counts.total() for name, counts in stats.tallies.items()}


def _declared_orders(orders: Sequence[str], tallies: Mapping[str, Tally], where: str) -> dict[str, Category]:
    """Return an ordered category for each column that an --order fits.

    Each is ``COLUMN=LOW,...,HIGH``, or without ``COLUMN=`` it is for every column that has only those levels.
    """
    found, names = dict[str, Category](), list(tallies)
    for order in orders:
        column, levels = parse_order(order)
        wanted = (
            [names[Lookup(names, f"{where}, among its text that repeats,").require(column, option("order"))]]
            if column
            else names
        )
        others = {
            name: [text for text in tallies[name] if declared(name, levels).code(text) == UNSEEN] for name in wanted
        }
        if all(others.values()):
            name = min(others, key=lambda name: len(others[name]), default="")
            closest = f": {quoted(name)} also holds {listing(map(quoted, others[name]))}" if name else ""
            raise InputError(
                f"{where}: no column fits {option('order', order)}{closest}. List every level, or use "
                f"{option('missing')}."
            )
        found |= {name: declared(name, levels) for name in wanted if not others[name]}
    return found
