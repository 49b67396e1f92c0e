"""``diff`` and ``return`` give what pandas gives, however the rows are sorted, cut or handed in."""

import pickle

import numpy as np
import pandas as pd
import pytest

from eigenline import analyze
from eigenline.errors import InputError
from eigenline.formats.model import read_model, write_model
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.score.applying import transform
from eigenline.pipeline.validate import changing
from eigenline.schemas.settings import Settings
from eigenline.sources.visiting import Visitor
from tests.support import factor_table

NAMES = list("abcd")


def prices(days=60, ids=("x",), seed=0):
    moves = factor_table(days * len(ids), 4, 1, seed).set_axis(NAMES, axis=1) / 100
    keys = pd.MultiIndex.from_product([pd.bdate_range("2024-01-01", periods=days), ids], names=["date", "ticker"])
    return (100 * np.exp(moves.set_axis(keys).groupby("ticker").cumsum())).reset_index()


def by_pandas(table, kind):
    series = table.sort_values("date").groupby("ticker")[NAMES]
    return (series.diff() if kind == "diff" else series.pct_change()).loc[table.index]


class LikeACluster(Visitor):
    """Each piece goes through a pickle, as it does on its way to a worker."""

    distributed = True

    def reduce(self, work, combine, pieces):
        return super().reduce(pickle.loads(pickle.dumps(work)), combine, pickle.loads(pickle.dumps(pieces)))


@pytest.mark.parametrize("kind", ["diff", "return"])
@pytest.mark.parametrize("order", ["by date", "by ticker", "newest first", "shuffled"])
def test_a_panel_in_any_order_and_in_several_files(kind, order, tmp_path, monkeypatch):
    monkeypatch.setattr(changing, "BLOCK_CELLS", 40)
    table = prices(ids=("x", "y", "z")).drop([0, 40, 41, 179])
    table = {
        "by date": table,
        "by ticker": table.sort_values(["ticker", "date"]),
        "newest first": table[::-1],
        "shuffled": table.sample(frac=1, random_state=0),
    }[order]
    for number, start in enumerate(range(0, len(table), 70)):
        table[start : start + 70].to_parquet(tmp_path / f"{number}.parquet", index=False, row_group_size=25)
    settings = Settings(time="date", id="ticker", transform=kind)
    analysis, wanted = Analysis([str(tmp_path)], settings, visitor=LikeACluster()), by_pandas(table, kind)
    found = np.vstack([block.values for piece in analysis.checked.table.pieces for block in piece.blocks()])
    np.testing.assert_allclose(found, wanted, atol=1e-12)
    np.testing.assert_allclose(analysis.spectrum.eigenvalues, np.linalg.eigvalsh(wanted.corr())[::-1])


def test_the_changes_of_the_yield_curve_are_level_slope_and_curvature(real_tables):
    summary = analyze(real_tables / "yields.csv", transform="auto").summary
    assert summary["shares"][:3] == pytest.approx([0.624288, 0.215216, 0.068893], abs=1e-6)
    assert (summary["transforms"]["10Y"], summary["roles"], summary["artefact"]) == ("diff", {"time": "date"}, None)


def test_new_rows_are_scored_from_the_rows_that_come_with_them(tmp_path):
    table = prices(ids=("x", "y"))
    result = analyze(table, time="date", id="ticker", transform="return", k=2)
    assert result.scores["filled_cells"].tolist() == [4, 4] + [0] * 118
    later, wanted = table[100:][::-1], result.scores[102:][["PC1", "PC2"]]
    applied = result.apply(later)
    np.testing.assert_allclose(applied.scores.loc[wanted.index, wanted.columns], wanted)
    assert "each id's first row (2 in all) has no change" in applied.summary["notes"][1]
    write_model(result._model[0], tmp_path)
    np.testing.assert_allclose(transform(read_model(tmp_path), later).sort_index(), wanted.reindex(range(100, 120)))
    for rows, message in [(table[-2:], "no row has one before it"), (later[NAMES], "date|time")]:
        for score in (result.apply, lambda rows: transform(read_model(tmp_path), rows)):
            with pytest.raises(InputError, match=message):
                score(rows)


def test_a_counter_is_constant_in_its_changes():
    table = prices().assign(meter=np.arange(60) * 2.5)
    result = analyze(table, time="date", transform="diff", include="meter")
    assert result.summary["excluded"]["meter"] == "constant at 2.5"
    assert result.apply(table).summary["status"] == "ok"


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (prices()[NAMES], {"transform": "diff"}, "Name their order"),
        (
            prices(ids=("x", "y")),
            {"transform": "diff", "time": "date"},
            "more than one row has the time 2024-01-01, so",
        ),
        (prices().assign(b=lambda t: t.b - 100), {"transform": "return"}, "returns need values above 0"),
        (prices(), {"transform": "diff", "time": "date", "lags": 1}, "joins several rows"),
        (prices(2), {"transform": "diff", "time": "date"}, "at least two changes"),
        (prices(), {"transform": ["auto", "log"]}, "auto chooses"),
        (prices().assign(b=lambda t: t.b - 100), {"transform": "counts"}, "which is no count"),
    ],
)
def test_refusals(table, settings, message):
    with pytest.raises(InputError, match=message):
        analyze(table, **settings)


def walks(columns, days=300):
    values = 100 + np.random.default_rng(0).normal(size=(days, columns)).cumsum(0)
    return pd.DataFrame(values).add_prefix("x").assign(day=pd.date_range("2026-01-01", periods=days))


def test_a_few_repeated_ids_make_no_panel():
    table = walks(20).assign(ref=[f"r{number}" for number in [*range(296), *range(4)]])
    assert analyze(table, time="day", id="ref").summary["k_by_rule"]["auto"] == 0
    found = analyze(table, time="day", id="ref", transform="diff").spectrum.eigenvalue
    np.testing.assert_allclose(found, np.linalg.eigvalsh(table.filter(like="x").diff().corr())[::-1])


def test_auto_takes_no_changes_to_predict_a_level():
    table = walks(4).assign(y=lambda rows: rows.x0 + rows.x1)
    assert analyze(table, time="day", target="y", transform="auto").summary["cv"]["nested_r2"] > 0.99


def test_a_series_first_row_gets_no_class_or_segment_from_a_served_model():
    table = walks(4).assign(move=lambda rows: np.where(rows.x0.diff() + rows.x1.diff() > 0, "up", "down"))
    model = analyze(table, time="day", target="move", transform="diff", segments=2)._model[0]
    assert transform(model, table[:3]).isna().sum(axis=1).tolist() == [model.k + 4, 0, 0]
