"""The second pass: score and check every row, and keep only what the ranking and the verdict need."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import groupby
from operator import add

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from attrs import Factory, define, evolve, fields_dict, frozen

from eigenline.core import AnyArray, Array
from eigenline.core.cross_validation.performance import Performance
from eigenline.core.outliers.detector import MOST_BLAMED, STATISTICS
from eigenline.core.outliers.monitor import RowFlags
from eigenline.core.outliers.series import HISTORY
from eigenline.errors import ServiceError
from eigenline.model.index import SCORE
from eigenline.model.model import SEGMENT, Model
from eigenline.pipeline.monitor.episodes import Notable
from eigenline.pipeline.monitor.nights import RowJudge
from eigenline.pipeline.score.naming import Naming
from eigenline.pipeline.validate.validation import Checked
from eigenline.prepare.sampling import Shortlist, joined_lists
from eigenline.schemas import outputs as contracts
from eigenline.sinks.parts import Numbers, Part, Spool
from eigenline.sources.block import Block, join
from eigenline.sources.files.opening import check_unchanged
from eigenline.sources.table import Piece
from eigenline.sources.visiting import Visitor, each_block

RANKED_ROWS, RANKED_CELLS, END_ROWS = 100_000, 20_000_000, 1000
WORST_ROWS = 1000
_LAST = np.finfo(float).max  # where a row with no score is listed
_OUR_COLUMNS = ("flagged", *STATISTICS, "blamed", "observed", "expected", "filled_cells")


@frozen(eq=False)
class ScoredRows:
    """Each piece's rows and scores in the spool, the rows that the verdict needs, and a few rows whole."""

    lists: dict[str, Shortlist]  # "top", "bottom" and "worst", whose rows have their verdicts beside them
    parts: list[Part] = Factory(list)
    scores: list[dict[str, Numbers]] = Factory(list)  # by the name of the rank that each gives
    notable: list[Notable] = Factory(list)
    blamed: list[AnyArray] = Factory(list)  # for each flagged row: twice its feature's index, plus one if it is high
    periods: list[pa.Array] = Factory(list)  # of a panel's rows, as dictionaries
    segment_sizes: list[AnyArray] = Factory(list)  # by label, for each block
    performance: list[Performance] = Factory(list)  # of the predictions, where new rows have their target


def lists_every_row(rows: int, columns: int) -> bool:
    """Return whether a table of this shape is small enough for ranking.csv to list all its rows."""
    return rows <= max(2 * END_ROWS, min(RANKED_ROWS, RANKED_CELLS // columns))


def output_names(checked: Checked, model: Model) -> list[str]:
    """Return the names of the model's outputs in scores.parquet."""
    ours = [*(model.predictor.names if model.predictor else ()), *model.placing_names, *_OUR_COLUMNS]
    return Naming(checked).headings(model.output.names, ours)[1 : 1 + len(model.output.names)]


def score(
    checked: Checked,
    model: Model,
    spool: Spool,
    visitor: Visitor,
    new_rows: bool = False,
    night: RowJudge | None = None,
) -> ScoredRows:
    """Return every row's scores and flags, from one more pass over the table.

    Predictions are held against the target only for ``new_rows``, which the model was not fitted to.

    On a ``night`` of a data set the watch says which rows are flagged, and the model only gives their statistics.
    """
    predicted = model.predictor.names if model.predictor else []  # which also fits a learner that waits, once
    whole = lists_every_row(checked.rows, len(model.columns.features))
    pieces, files = checked.table.pieces, {}
    if model.monitor.series and "time" in checked.columns.side:
        files = {number: list(of_file) for number, of_file in groupby(pieces, lambda piece: piece.binding.number)}
        pieces = [of_file[0] for of_file in files.values()]
    judged = new_rows and bool(predicted) and "target" in checked.columns.side
    listed, in_order = checked.rows if whole else 0, checked.rows if checked.in_time_order else 0
    scorer = _Scorer(model, Naming(checked), spool, listed, in_order, bool(checked.filled), files, judged, night)
    scored = visitor.reduce(scorer, _combine, pieces)
    check_unchanged(checked.table.files)
    if [len(scores["rank"]) for scores in scored.scores] != checked.rows_by_piece:
        raise ServiceError(f"{checked.table.where} changed while it was being read. Run again once it is complete.")
    return scored


@frozen(eq=False)
class _Scorer:
    model: Model
    naming: Naming
    spool: Spool
    listed: int  # the number of rows if all are listed, else 0
    in_order: int  # the number of rows if they are in time order, else 0
    has_gaps: bool
    files: dict[int, list[Piece]]  # for a series, whose rows need those before them, all the pieces of each file
    judged: bool  # whether the predictions are held against the target
    night: RowJudge | None

    def __call__(self, piece: Piece) -> ScoredRows:
        lists = {"top": Shortlist(self.listed or END_ROWS), "worst": Shortlist(WORST_ROWS, -1.0)}
        found = ScoredRows(lists | ({} if self.listed else {"bottom": Shortlist(END_ROWS)}))
        pasts, names = _Pasts(), ("rank", "rank_pca") if self.model.index else ("rank",)
        scores: dict[str, list[Array]] = {name: [] for name in names}

        def tables_of(blocks: Iterator[Block]) -> Iterator[pa.Table]:
            scored = each_block(partial(self._score, pasts.by_first_row), pasts.noted(blocks) if self.files else blocks)
            for block, (table, ranking, severity, codes, flagged, performance) in scored:
                found.performance[:] = [reduce(add, so_far)] if (so_far := found.performance + performance) else []
                if self.model.segments:
                    found.segment_sizes.append(
                        np.bincount(table[SEGMENT], minlength=self.model.segments.labels.max() + 1)
                    )
                if self.model.index:
                    by_pca, ranking = ranking, table[SCORE].to_numpy()
                    scores["rank_pca"].append(np.where(np.isnan(ranking), np.nan, by_pca))
                offers = {"top": (block, np.fmin(-ranking, _LAST)), "bottom": (block, ranking)}
                offers["worst"] = (flagged, -flagged.beside("severity"))
                for name, shortlist in found.lists.items():
                    shortlist.offer(*offers[name])
                if not found.notable:
                    contracts.SCORES.validate(table.slice(0, 1000).to_pandas(integer_object_nulls=True))
                scores["rank"].append(ranking)
                times = block.times
                found.notable.append(Notable.of(self.naming.rows(block), severity, times, self.in_order))
                found.blamed.append(codes)
                found.periods.extend([block.side["period"].dictionary_encode()] if "period" in block.side else [])
                yield table

        for part in self.files.get(piece.binding.number, [piece]):
            found.parts.append(self.spool.keep(tables_of(part.blocks())))
            found.scores.append({name: self.spool.put(np.concatenate([[], *scores[name]])) for name in names})
            scores.update({name: [] for name in names})
        return found

    def _score(
        self, pasts: dict[int, Block], block: Block
    ) -> tuple[pa.Table, Array, Array, AnyArray, Block, list[Performance]]:
        model = self.model
        known = join([pasts.pop(block.position[0]), block]) if block.position[0] in pasts else block
        encoded, earlier = model.preparation.encoding.encode(known), len(known) - len(block)
        features = model.preparation.fill(encoded) if self.has_gaps or not model.columns.are_plain else encoded
        verdicts = model.monitor.judge(encoded, known.times, earlier, features)
        outputs, ranking = self._project(features[earlier:])
        if self.night:
            severity, blamed, observed, expected = self.night.of(block, self.naming.rows(block))
            verdicts = RowFlags(verdicts.statistics, severity, blamed, expected)
        else:
            observed, expected = _in_own_units(model, features[earlier:], verdicts)
            if model.columns.vectors:
                verdicts, observed, expected = _with_vectors_whole(model, verdicts, observed, expected)
        blame = self._blame(verdicts, observed[:, 0], expected[:, 0])
        filled = model.columns.gaps(block).sum(1, dtype=np.int32) if self.has_gaps else np.zeros(len(block), np.int32)
        ours = dict(zip(_OUR_COLUMNS, (verdicts.flagged, *verdicts.statistics.T, *blame, filled), strict=True))
        ours = model.placings(block, features[earlier:]) | ours
        codes = (2 * verdicts.blamed[:, 0] + (observed > expected)[:, 0]).astype(np.int32)
        flagged = block.take(np.flatnonzero(verdicts.flagged))
        for role, cells in {"blamed": verdicts.blamed, "observed": observed, "expected": expected}.items():
            flagged.side[role] = pa.FixedSizeListArray.from_arrays(cells.ravel(), MOST_BLAMED)
        flagged.side["severity"] = pa.array(verdicts.severity[verdicts.flagged])
        predictions, performance = self._predict(block, outputs)
        table = self.naming.table(block, model.output.names, outputs, predictions | ours)
        return table, ranking, verdicts.severity, codes, flagged, performance

    def _predict(self, block: Block, outputs: Array) -> tuple[dict[str, pa.Array], list[Performance]]:
        if not (predictor := self.model.predictor):
            return {}, []
        predicted = self.model.predict(outputs)
        return predictor.columns(predicted), predictor.judge(block, predicted) if self.judged else []

    def _project(self, values: Array) -> tuple[Array, Array]:
        model = self.model
        outputs = model.output.of(values, model.scaling)
        if model.output.method == "pca" and len(model.mixture) <= model.k:
            return outputs, model.output.scaled(outputs, model.scaling)[:, : len(model.mixture)] @ model.mixture
        return outputs, model.scaling.project(values, model.ranking_weights[:, None])[:, 0]

    def _blame(self, verdicts: RowFlags, observed: Array, expected: Array) -> list[pa.Array]:
        """Return the columns that say why a row is flagged: those blamed, and the first's observed and expected
        value.
        """
        names = pa.array(self.night.names if self.night else self.model.columns.labels)
        blamed = [names.take(pa.array(column, mask=column < 0)) for column in verdicts.blamed.T]
        values = (
            pc.binary_join_element_wise(*blamed, ", ", null_handling="skip"),
            pa.array(observed, from_pandas=True),
            pa.array(expected, from_pandas=True),
        )
        spread = pa.array(np.cumsum(verdicts.flagged) - 1, mask=~verdicts.flagged)
        return [column.take(spread) for column in values]


@define
class _Pasts:
    """The last rows of a file before each of its blocks, which are scored side by side."""

    by_first_row: dict[int, Block] = Factory(dict)
    latest: Block | None = None

    def noted(self, blocks: Iterator[Block]) -> Iterator[Block]:
        for block in blocks:
            if self.latest:
                self.by_first_row[block.position[0]] = self.latest
            self.latest = _last(join([self.latest, _last(block)]) if self.latest else block)
            yield block


def _last(block: Block) -> Block:
    return block.take(np.arange(max(len(block) - HISTORY, 0), len(block)))


def _in_own_units(model: Model, features: Array, verdicts: RowFlags) -> tuple[Array, Array]:
    """Return, for each flagged row, the observed and the expected value of each feature that is blamed."""
    observed, at = features[verdicts.flagged], verdicts.blamed
    expected = observed.copy()
    rows, slots = np.nonzero(at >= 0)
    expected[rows, at[rows, slots]] = verdicts.expected[rows, slots]
    undo = model.preparation.encoding.in_own_units
    return np.take_along_axis(undo(observed), at, 1), np.take_along_axis(undo(expected), at, 1)


def _with_vectors_whole(
    model: Model, verdicts: RowFlags, observed: Array, expected: Array
) -> tuple[RowFlags, Array, Array]:
    """Return the blame with each vector named once in a row, and with no value, as it has no single one."""
    blamed, is_element = verdicts.blamed.copy(), np.zeros(observed.shape, bool)
    for elements in model.columns.vector_groups.values():
        is_own = np.isin(blamed, elements)
        blamed[is_own & (is_own.cumsum(1) > 1)] = -1
        is_element |= is_own
    observed, expected = np.where(is_element, np.nan, [observed, expected])
    return evolve(verdicts, blamed=blamed), observed, expected


def _combine(first: ScoredRows, second: ScoredRows) -> ScoredRows:
    joined = {name: getattr(first, name) + getattr(second, name) for name in fields_dict(ScoredRows) if name != "lists"}
    return ScoredRows(**joined, lists=joined_lists(first.lists, second.lists))


def derive(
    checked: Checked, names: list[str], function: Callable[[Block], Array], spool: Spool, visitor: Visitor
) -> list[Part]:
    """Return the spooled parts of a table of ``function`` of every row, with the ids, from one more pass."""
    return visitor.reduce(partial(_derive, names, function, Naming(checked), spool), add, checked.table.pieces)


def _derive(
    names: list[str], function: Callable[[Block], Array], naming: Naming, spool: Spool, piece: Piece
) -> list[Part]:
    return [spool.keep(naming.table(block, names, found, {}) for block, found in each_block(function, piece.blocks()))]
