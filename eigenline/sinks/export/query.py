"""A model as one SELECT from a table or view called ``input``, for SQLite and PostgreSQL."""

import textwrap
from collections import Counter
from collections.abc import Mapping

import numpy as np
from attrs import Factory, define

from eigenline.core import Array
from eigenline.errors import InputError
from eigenline.model.model import Model
from eigenline.prepare.columns import Columns
from eigenline.prepare.transforms import Counts, Log, Power, Rank, Snv, Transform
from eigenline.sinks.export import expressions as sql
from eigenline.sinks.export.linear import LinearMap, missing_codes, scope_notes
from eigenline.sources.columns import decided
from eigenline.sources.columns.binding import remembered_sign
from eigenline.sources.columns.convert import NO_LABEL
from eigenline.sources.messy.numbers import YES_OR_NO
from eigenline.sources.sql.connection import identifier
from eigenline.words import listing, quoted

_MOST_COLUMNS = 1600  # of a table in PostgreSQL
_NAME_BYTES = 63  # PostgreSQL ignores the rest of a name
_KEY_ROLES = ("id", "time", "period")
# Without a limit the database would copy a step's expressions into each place that uses them.
_AS_A_STEP = "\nLIMIT 9223372036854775807 OFFSET 0"


@define
class _Steps:
    """Nested SELECTs. Their columns have names of our own, so the user's names stand in the innermost alone."""

    ending: str
    source: str = "input"
    names: list[str] = Factory(list)

    def add(self, columns: Mapping[str, str]) -> None:
        """Wrap the steps so far in one that sets these columns, and passes on the others."""
        passed = [name for name in self.names if name not in columns]
        items = ",\n  ".join([*passed, *(f"{value} AS {name}" for name, value in columns.items())])
        self.source, self.names = f"(SELECT\n  {items}\nFROM {self.source}{self.ending}) AS step", [*passed, *columns]


def as_query(model: Model) -> tuple[bytes, list[str]]:
    """Return an ``.sql`` file whose SELECT gives each row's keys and scores, and the notes that it opens with."""
    columns, encoding = model.columns, model.preparation.encoding
    steps = _Steps(_AS_A_STEP if encoding.transforms else "")
    levels = _read(steps, model)
    _look_back(steps, columns)
    for transform in encoding.transforms:
        _transform(steps, transform)
    if len(steps.names) > _MOST_COLUMNS:
        raise InputError(
            f"This model needs {len(steps.names):,} columns in SQL, and a table holds {_MOST_COLUMNS:,}. "
            "Export it to an .npz file, or score with `eigenline apply`."
        )
    keys = {columns.side[role]: f"key_{role}" for role in _KEY_ROLES if role in columns.side}
    items = [f"{key} AS {identifier(_key_heading(name, model))}" for name, key in keys.items()]
    for name, terms in zip(model.output.names, _terms(model, levels), strict=True):
        items.append(f"{sql.as_double(sql.total(terms))} AS {identifier(name)}")
    notes = _notes(model, list(keys))
    # Wrapping also turns each line break of a user's name into a space, so none can end the comment.
    comment = "".join(f"-- {line}\n" for note in notes for line in textwrap.wrap(note, 110))
    query = comment + "SELECT\n  " + ",\n  ".join(items) + f"\nFROM {steps.source}\n"
    if "\0" in query:
        raise InputError("A column's name holds a NUL character, which SQL cannot. Rename it, and fit again.")
    return query.encode(), notes


def _key_heading(name: str, model: Model) -> str:
    return f"{name} (input)" if name in model.output.names else name


def _cell(name: str, model: Model) -> str:
    """Return the SQL for a column of the input.

    With the table's name before it, SQLite cannot take a missing one for a string.
    """
    column, element = model.columns.elements.get(name, (name, None))
    cell = f"input.{identifier(model.read_options.get(decided.SPELLING + column, column))}"
    return cell if element is None else f"({cell})[{element + 1}]"


def _read(steps: _Steps, model: Model) -> list[Array]:
    """Add the step that reads keys, numbers (x0, x1...) and levels (c0, c1...). Returns each category's features."""
    columns, codes, levels = model.columns, missing_codes(model), []
    cells = {f"key_{role}": _cell(columns.side[role], model) for role in _KEY_ROLES if role in columns.side}
    for slot, name in enumerate(columns.inputs):
        if decided.BOOLEAN + name in model.read_options or remembered_sign(name, model.read_options) == YES_OR_NO:
            cells[f"x{slot}"] = sql.yes_or_no(_cell(name, model))
        else:
            cells[f"x{slot}"] = sql.measured(_cell(name, model), codes.get(name, ()))
        if name in columns.elements:
            vector = columns.elements[name][0]
            whole = f"cardinality({_cell(vector, model)}) = {columns.vectors[vector]}"
            cells[f"x{slot}"] = sql.choice("", [(whole, cells[f"x{slot}"])])
    for number, category in enumerate(columns.categories):
        no_value = NO_LABEL - {"NA"} if decided.NA_IS_A_LEVEL + category.name in model.read_options else NO_LABEL
        cell = _cell(category.name, model)
        cells[f"c{number}"], features = sql.level(cell, category, {*no_value, *model.settings["missing"]})
        levels.append(features)
    steps.add(cells)
    return levels


def _look_back(steps: _Steps, columns: Columns) -> None:
    """Add the steps for changes and lags, which need the rows before a row."""
    if not (columns.changes or columns.lags):
        return
    if columns.lags and columns.is_panel:
        raise InputError("The lags of a panel follow its file's order, which SQL lacks. Score with `eigenline apply`.")
    slots = {f"x{slot}": columns.changes.get(name) for slot, name in enumerate(columns.inputs)}
    series = ["key_id"] if columns.is_panel else []
    alone = f"count(*) OVER (PARTITION BY {', '.join([*series, 'key_time'])}) = 1"  # rows of one time have no order
    order, all_times_sort = sql.time_order("key_time")
    steps.add({"in_order": f"{alone} AND {all_times_sort}"})
    steps.add({cell: sql.choice("", [("in_order", cell)]) for cell in slots})

    def before(cell: str, rows: int = 1) -> str:
        return f"lag({cell}, {rows}) OVER ({'PARTITION BY key_id ' if series else ''}ORDER BY {order})"

    def change(cell: str, kind: str) -> str:
        if kind == "diff":
            return f"{cell} - {before(cell)}"
        return sql.choice("", [(f"{before(cell)} > 0", f"{cell} / {before(cell)} - 1")])

    if columns.changes:
        steps.add({cell: change(cell, kind) for cell, kind in slots.items() if kind})
    if columns.lags:
        lagged = (before(cell, rows) for rows in range(1, columns.lags + 1) for cell in slots)
        steps.add({f"x{slot}": value for slot, value in enumerate(lagged, len(slots))})


def _transform(steps: _Steps, transform: Transform) -> None:
    """Add the steps that put a transform's values in place of its columns."""
    cells = [f"x{slot}" for slot in transform.columns]
    match transform:
        case Log():
            values = [sql.logarithm(cell, transform, column) for column, cell in enumerate(cells)]
        case Power():
            values = [sql.power(cell, transform, column) for column, cell in enumerate(cells)]
        case Rank():
            values = [sql.rank(cell, transform, column) for column, cell in enumerate(cells)]
        case Snv():
            steps.add({"row_mean": f"({sql.total(cells)}) / {len(cells)}"})
            squares = sql.total([f"({cell} - row_mean) * ({cell} - row_mean)" for cell in cells])
            steps.add({"row_spread": f"sqrt(({squares}) / {max(len(cells) - 1, 1)})"})
            varies = "row_spread > 1e-7 * abs(row_mean)"  # or rounding would decide the values
            branches = ([(varies, f"({cell} - row_mean) / row_spread"), ("row_spread = 0", "0")] for cell in cells)
            values = [sql.choice("", branch) for branch in branches]
        case Counts():
            counts = [sql.choice("", [(f"{cell} < 0", "0")], cell) for cell in cells]
            steps.add({"row_total": sql.total(counts)})
            usual = sql.number(transform.parameters[0, 0])
            values = [
                sql.choice("row_total", [("0", "0")], f"ln(1 + {count} * {usual} / row_total)") for count in counts
            ]
        case _:
            raise InputError(f"The transform {type(transform).__name__} has no SQL. Score with `eigenline apply`.")
    steps.add(dict(zip(cells, values, strict=True)))


def _numeric_features(columns: Columns) -> dict[str, str]:
    """Return the SQL of each feature that is no category's."""
    width, layout = len(columns.read_names), list(columns.layout)
    values = [f"sin(radians(x{slot}))" if slot in columns.circles else f"x{slot}" for slot in range(width)]
    values += [f"cos(radians(x{slot}))" for slot in columns.circles]
    cells = [*(f"x{slot}" for slot in range(len(columns.inputs))), *(f"c{at}" for at in range(len(columns.categories)))]
    not_empty = [f"0 * {cells[columns.names.index(name)]}" for name in columns.telling_gaps]
    return dict(zip(layout, values, strict=False)) | dict(zip(columns.gap_features, not_empty, strict=True))


def _terms(model: Model, levels: list[Array]) -> list[list[str]]:
    """Return, for each score, the SQL of what each column adds to it."""
    columns, linear = model.columns, LinearMap.of(model)
    per_unit, numeric = linear.weights / linear.scale[:, None], _numeric_features(columns)
    # One number cannot hold a mean that is far larger than its column's spread.
    mean, rest = linear.mean.value, (linear.mean.origin - linear.mean.value) + linear.mean.offset
    terms: list[list[str]] = [[] for _ in model.output.names]
    for feature, score in np.argwhere(per_unit):
        if value := numeric.get(columns.features[feature]):
            centre = (
                [mean[feature], rest[feature]]
                if abs(rest[feature] / linear.scale[feature]) > 1e-13
                else [mean[feature]]
            )
            centred = " - ".join([value, *map(sql.number, centre)])
            terms[score].append(f"{sql.number(per_unit[feature, score])} * ({centred})")
    for number, (category, features) in enumerate(zip(columns.categories, levels, strict=True)):
        features_at = [at for at, origin in enumerate(columns.origins) if origin.column == category.name]
        added = (features - mean[features_at]) @ per_unit[features_at]
        for score in np.flatnonzero(per_unit[features_at].any(0)):
            known = [
                (str(code), sql.number(amount)) for code, amount in enumerate(added[:, score]) if np.isfinite(amount)
            ]
            terms[score].append(sql.choice(f"c{number}", known))
    return terms


def _notes(model: Model, keys: list[str]) -> list[str]:
    columns = model.columns
    notes = [
        f"The query gives {listing([*map(quoted, keys), *model.output.names], 8)} for each row of a table or view "
        "called input, in PostgreSQL 12 or SQLite 3.35 and later.",
        "The scores are NULL where they might not be those of `eigenline apply`: in a row with a gap, a missing code, "
        "a cell that is not a plain number, or a level or spelling that the model has not stored.",
    ]
    if columns.changes or columns.lags:
        notes.append(
            "They are also NULL where a row that they look back to is absent, has a gap or shares its time with "
            "another. All are NULL unless every time is a date, a number, or text such as 2026-01-31 with no offset."
        )
    if columns.vectors:
        notes.append(f"It reads {listing(map(quoted, columns.vectors))} as an array, which PostgreSQL alone has.")
    if not keys:
        notes.append("No column names the rows, and a database may give them in any order. Fit with --id to have one.")
    names = dict.fromkeys([*columns.names, *keys])
    for database, reduced in (
        ("PostgreSQL", [name.encode()[:_NAME_BYTES] for name in names if name not in columns.elements]),
        ("SQLite", [name.encode().lower() for name in names]),
    ):
        if alike := [name.decode(errors="ignore") for name, times in Counter(reduced).items() if times > 1]:
            notes.append(f"It cannot serve in {database}, where several names read as {listing(map(quoted, alike))}.")
    return notes + scope_notes(model)
