"""The second pass: score and check every row, and keep only what the ranking and the verdict need."""

from collections.abc import Callable, Iterator
from operator import add

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from attrs import frozen

from eigenline.core import AnyArray, Array, Indices
from eigenline.core.monitoring.detector import STATISTICS
from eigenline.core.monitoring.monitor import Verdicts
from eigenline.errors import ServiceError
from eigenline.model.model import Model
from eigenline.pipeline.parts import Naming, assemble, scratch_of, write_part
from eigenline.pipeline.scanning import Shortlist, joined_lists
from eigenline.pipeline.validation import Checked
from eigenline.schemas import outputs as contracts
from eigenline.sinks.folder import Stage
from eigenline.sources.block import Block
from eigenline.sources.files import check_unchanged
from eigenline.sources.table import Piece
from eigenline.sources.visiting import Visitor, each_block

RANKED_ROWS, RANKED_CELLS, END_ROWS = 100_000, 20_000_000, 1000
WORST_ROWS = 1000
_OUR_COLUMNS = ("flagged", *STATISTICS, "blamed", "observed", "expected", "filled_cells")


@frozen(eq=False)
class Scored:
    """One number of each kind for every row, and a few rows whole."""

    parts: list[str | None]
    rows: list[int]
    score: list[Array]
    severity: list[AnyArray]
    times: list[Array]
    blamed: list[AnyArray]  # for each flagged row: twice the input column's index, plus one if it is high
    lists: dict[str, Shortlist]  # "top", "bottom" and "worst"


def lists_every_row(rows: int, columns: int) -> bool:
    return rows <= max(2 * END_ROWS, min(RANKED_ROWS, RANKED_CELLS // columns))


def output_names(checked: Checked, model: Model) -> list[str]:
    """What scores.parquet calls the model's outputs."""
    return Naming(checked).headings(model.output.names, _OUR_COLUMNS)[1 : 1 + len(model.output.names)]


def score(checked: Checked, model: Model, stage: Stage, visitor: Visitor) -> Scored:
    whole = lists_every_row(checked.rows, len(model.columns.features))
    scorer = _Scorer(
        model, Naming(checked), scratch_of(stage, visitor), checked.rows if whole else 0, bool(checked.filled)
    )
    scored = visitor.reduce(scorer, _combine, checked.table.pieces)
    check_unchanged(checked.table.files)
    if scored.rows != checked.rows_by_piece:
        raise ServiceError(f"{checked.table.where} changed while it was being read. Run again once it is complete.")
    return scored


@frozen(eq=False)
class _Scorer:
    model: Model
    naming: Naming
    scratch: str
    listed: int  # the number of rows if all are listed, else 0
    has_gaps: bool

    def __call__(self, piece: Piece) -> Scored:
        lists = {"top": Shortlist(self.listed or END_ROWS), "worst": Shortlist(WORST_ROWS, -1.0)}
        found = Scored([], [], [], [], [], [], lists | ({} if self.listed else {"bottom": Shortlist(END_ROWS)}))

        def each() -> Iterator[pa.Table]:
            for _, (block, table, ranking, severity, codes) in each_block(self._score, piece.blocks()):
                keys = {"top": -ranking, "bottom": ranking, "worst": -severity}
                for name, shortlist in found.lists.items():
                    shortlist.offer(block, keys[name])
                if not found.score:
                    contracts.SCORES.validate(table.slice(0, 1000).to_pandas())
                found.score.append(ranking)
                # Half the bytes, rounded so that a flagged row stays above 1.
                found.severity.append(
                    np.where(severity > 1, severity.clip(1.000001, 1e38), severity).astype(np.float32)
                )
                found.blamed.append(codes)
                found.times.extend([block.beside("time")] if "time" in block.side else [])
                yield table

        found.parts.append(write_part(each(), self.scratch))
        found.rows.append(sum(map(len, found.score)))
        return found

    def _score(self, whole: Block) -> tuple[Block, pa.Table, Array, Array, AnyArray]:
        model = self.model
        block = whole.with_columns(model.columns.feature_positions)
        outputs, ranking = self._project(block.values)
        verdicts = model.monitor.judge(block.values)
        blame, codes = self._blame(block, verdicts)
        filled = np.zeros(len(block), np.int32)
        if self.has_gaps:
            filled = np.isnan(whole.values[:, : len(model.columns.inputs)]).sum(1, dtype=np.int32)
        ours = dict(zip(_OUR_COLUMNS, (verdicts.flagged, *verdicts.statistics.T, *blame, filled), strict=True))
        table = self.naming.table(block, model.output.names, outputs, ours)
        return block, table, ranking, verdicts.severity, codes

    def _project(self, values: Array) -> tuple[Array, Array]:
        model = self.model
        outputs = model.output.of(values, model.scaling)
        if model.output.method == "pca" and len(model.mixture) <= model.k:
            return outputs, outputs[:, : len(model.mixture)] @ model.mixture
        return outputs, model.scaling.project(values, model.ranking_weights[:, None])[:, 0]

    def _blame(self, block: Block, verdicts: Verdicts) -> tuple[list[pa.Array], AnyArray]:
        """Why each row is flagged (blamed, observed and expected), and the code of its first column."""
        columns, rows, first = self.model.columns, np.flatnonzero(verdicts.flagged), verdicts.blamed[:, 0]
        names = pa.array(columns.features)
        each = [names.take(pa.array(column, mask=column < 0)) for column in verdicts.blamed.T]
        values = (
            pc.binary_join_element_wise(*each, ", ", null_handling="skip"),
            pa.array(block.values[rows, first], from_pandas=True),
            pa.array(verdicts.expected[:, 0]),
        )
        spread = pa.array(np.cumsum(verdicts.flagged) - 1, mask=~verdicts.flagged)
        codes = 2 * columns.input_of_feature[first] + (block.values[rows, first] > verdicts.expected[:, 0])
        return [column.take(spread) for column in values], codes.astype(np.int32)


def _combine(first: Scored, second: Scored) -> Scored:
    lists = joined_lists(first.lists, second.lists)
    joined = (
        getattr(first, name) + getattr(second, name)
        for name in ("parts", "rows", "score", "severity", "times", "blamed")
    )
    return Scored(*joined, lists)  # type: ignore[call-arg]


def write_derived(
    checked: Checked, names: list[str], derive: Callable[[Array], Array], file: str, stage: Stage, visitor: Visitor
) -> None:
    """Write a function of every row's features, with the ids, in one more pass."""
    deriver = _Deriver(checked.columns.feature_positions, names, derive, Naming(checked), scratch_of(stage, visitor))
    assemble(visitor.reduce(deriver, add, checked.table.pieces), checked.rows_by_piece, file, stage, visitor)


@frozen(eq=False)
class _Deriver:
    columns: Indices
    names: list[str]
    derive: Callable[[Array], Array]
    naming: Naming
    scratch: str

    def __call__(self, piece: Piece) -> list[str | None]:
        def derive(block: Block) -> pa.Table:
            return self.naming.table(block, self.names, self.derive(block.with_columns(self.columns).values), {})

        return [write_part((table for _, table in each_block(derive, piece.blocks())), self.scratch)]


def reconstruction(model: Model, values: Array) -> Array:
    """The input columns rebuilt from k components. A constant stays what it was."""
    columns = model.columns
    rebuilt = np.tile([columns.constants.get(name, np.nan) for name in columns.inputs], (len(values), 1))
    unlagged = columns.feature_positions < len(columns.inputs)
    rebuilt[:, columns.feature_positions[unlagged]] = model.reconstruct(values)[:, unlagged]
    return rebuilt
