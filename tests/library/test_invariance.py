"""A row's result depends on that row and the model alone, and a model on what the rows hold, for every way in."""

import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from eigenline import analyze
from eigenline.core import sampling
from eigenline.formats.model import write_model
from eigenline.prepare import sampling as samplers
from eigenline.sources.files import typed
from eigenline.tracking import pyfunc
from tests.sources.test_kinds import analyzed
from tests.support import factor_table

ROWS, NUMBERS = 260, ["amount", "level", "answer", "score"]
TRANSFORMS = ["none", "log", "rank", "power", "snv"]
seeds = st.integers(0, 10**6)
each_transform = pytest.mark.parametrize("transform", TRANSFORMS)
each_size = pytest.mark.parametrize("sampled", [False, True], ids=["whole", "sampled"])
few = settings(max_examples=2, derandomize=True, deadline=None, phases=[Phase.generate])  # a seed cannot be shrunk


@contextmanager
def sampling_from(rows):
    """As if the sample held that many rows, and the table came in several blocks."""
    with (
        mock.patch.multiple(sampling, _ROWS=rows, _ROWS_WITH_TARGET=rows, _LEAST_ROWS=rows),
        mock.patch.object(typed, "BLOCK_CELLS", 700),
    ):
        yield


def at_size(sampled):
    return sampling_from(150 if sampled else 20_000)


def survey(seed):
    """Amounts with zeros, signed levels, coarse answers and a category, with gaps, weights and repeated rows."""
    rng, latent = np.random.default_rng(seed), factor_table(ROWS, 5, 2, seed)
    table = pd.DataFrame(
        {
            "amount": np.exp(latent.x0 / latent.x0.std() + 5).round(1).mask(rng.random(ROWS) < 0.05, 0),
            "level": latent.x1.round(2),
            "answer": pd.qcut(latent.x2, 4, labels=False) + 1.0,
            "score": (50 + 3 * latent.x3).round(1),
            "kind": pd.qcut(latent.x4, 3, labels=["oak", "ash", "elm"]).astype(str),
        }
    )
    table = table.mask(rng.random(table.shape) < [0.08, 0.08, 0.08, 0, 0.08]).assign(w=rng.uniform(1, 4, ROWS).round(2))
    table.iloc[-30:] = table.iloc[:10].loc[np.arange(30) % 10]
    return table


def options_for(transform, seed):
    weighted = {"weight": "w"} if (seed + TRANSFORMS.index(transform)) % 2 else {"exclude": "w"}
    return {"transform": transform, "categories": "all", **weighted}


def assert_alike(found, wanted, ranks=True):
    found, wanted = (own.drop(columns="row", errors="ignore").reset_index(drop=True) for own in (found, wanted))
    scores = [name for name in wanted if name.startswith("PC") or name in ("T2", "SPE", "prediction")]
    assert [name for name in found if name.startswith("PC")] == [name for name in scores if name.startswith("PC")]
    np.testing.assert_allclose(found[scores], wanted[scores], atol=1e-5, rtol=1e-4)
    exact = [name for name in ("flagged", "filled_cells", "rank" if ranks else "") if name in wanted]
    pd.testing.assert_frame_equal(found[exact], wanted[exact])


def served(result):
    with tempfile.TemporaryDirectory() as folder:
        write_model(result._model[0], Path(folder, "model"))
        pyfunc.save(Path(folder, "model"), Path(folder, "served"))
        return mlflow.pyfunc.load_model(f"{folder}/served")


def with_wild_cells(table):
    """New rows with numbers that look like codes, and others that would make those look ordinary."""
    return table[:12].assign(score=[999, 400, 99, -999, -5000, 88, *table.score[6:12]])


@each_transform
@few
@given(seed=seeds, row=st.integers(0, 11))
def test_a_row_scores_alike_alone_and_in_any_batch(transform, seed, row):
    table = survey(seed)
    with at_size(seed % 3 > 0):
        result = analyze(table, **options_for(transform, seed))
        assert_alike(result.apply(table[row : row + 1]).scores, result.scores[row : row + 1], ranks=False)
    batch, model = with_wild_cells(table), served(result)
    together = result.apply(batch).scores[row : row + 1]
    assert_alike(result.apply(batch[row : row + 1].assign(w=0)).scores, together, ranks=False)
    assert_alike(together, model.predict(batch[row : row + 1]))
    assert_alike(together, model.predict(batch)[row : row + 1])


@each_size
@each_transform
@few
@given(seed=seeds, unit=st.sampled_from([1e-6, 0.3048, 2.54, 1000]))
def test_neither_the_order_of_the_rows_nor_a_unit_changes_a_score_rank_or_flag(transform, sampled, seed, unit):
    table, options = survey(seed), options_for(transform, seed)
    changed = table if transform == "snv" else table.assign(**{name: table[name] * unit for name in NUMBERS[:3]})
    order = np.random.default_rng(seed).permutation(ROWS)
    with at_size(sampled):
        first, second = (analyze(own.reset_index(drop=True), **options) for own in (table, changed.iloc[order]))
        assert first._analysis.checked.stats.is_complete != sampled
        assert_alike(second.scores, first.scores.iloc[order])
        assert_alike(second.apply(changed[:20]).scores, first.apply(table[:20]).scores)


@each_size
@few
@given(seed=seeds)
def test_nor_a_prediction(sampled, seed):
    table = survey(seed)
    order = np.random.default_rng(seed).permutation(ROWS)
    with at_size(sampled):
        first, second = (
            analyze(own.reset_index(drop=True), target="score", weight="w")
            for own in (table, table.assign(amount=table.amount * 2.54).iloc[order])
        )
        assert_alike(second.scores, first.scores.iloc[order])
        np.testing.assert_allclose(second.summary["cv"]["curve"], first.summary["cv"]["curve"], rtol=1e-6)


@pytest.mark.parametrize("held_rows", [500_000, 12_000], ids=["held whole", "with copies merged"])
def test_nor_in_a_large_table_of_a_few_coarse_answers(held_rows, monkeypatch):
    monkeypatch.setattr(samplers, "_HELD_ROWS", held_rows)
    monkeypatch.setattr(sampling, "_ROWS_WITH_TARGET", 1000)
    rng = np.random.default_rng(0)
    table = factor_table(26_000, 6, 1).apply(pd.qcut, q=3, labels=False).mask(rng.random((26_000, 6)) < 0.1)
    order = rng.permutation(len(table))
    first, second = (analyze(own.reset_index(drop=True)) for own in (table, table.iloc[order] * 0.1))
    assert_alike(second.scores, first.scores.iloc[order])


def test_nor_does_the_order_in_a_table_too_large_to_hold(monkeypatch):
    monkeypatch.setattr(samplers, "_HELD_ROWS", 100)
    table, order = survey(0), np.random.default_rng(0).permutation(ROWS)
    with at_size(sampled=True):
        first, second = (analyze(own.reset_index(drop=True), exclude="w") for own in (table, table.iloc[order]))
        assert_alike(second.scores, first.scores.iloc[order])


@each_transform
@settings(few, max_examples=1)
@given(seed=seeds)
def test_a_table_gives_the_same_as_csv_as_parquet_as_a_frame_and_from_sqlite(transform, seed):
    seed += TRANSFORMS.index(transform)
    table, options = survey(seed), options_for(transform, seed)
    with tempfile.TemporaryDirectory() as folder, at_size(seed % 3 > 0):
        first, *others = (
            analyzed(table, form, Path(folder), **options) for form in ("frame", "csv", "parquet", "sqlite")
        )
        for other in others:
            assert_alike(other.scores, first.scores)


@each_size
@each_transform
@few
@given(seed=seeds)
def test_a_count_of_n_is_n_copies(transform, sampled, seed):
    table, options = survey(seed)[:120], options_for(transform, seed)
    counts = np.random.default_rng(seed).integers(0, 5, len(table))
    lines = np.repeat(np.arange(len(table)), counts)
    with at_size(sampled):
        counted = analyze(table.assign(n=counts), count="n", **options)
        copied = analyze(table.iloc[lines].reset_index(drop=True), **options)
        assert_alike(counted.scores.iloc[lines], copied.scores, ranks=False)
        np.testing.assert_allclose(counted.spectrum.eigenvalue, copied.spectrum.eigenvalue, atol=1e-8)


@each_size
@each_transform
@few
@given(seed=seeds)
def test_rows_of_weight_0_change_nothing_for_the_others(transform, sampled, seed):
    table, options = survey(seed), {"transform": transform, "categories": "all", "weight": "w"}
    table = table.dropna(ignore_index=True) if seed % 2 else table
    idle = survey(seed + 1)[:90].assign(w=0, kind="fir", amount=lambda own: -1e6 * own.amount)
    with at_size(sampled):
        alone, beside = (analyze(own, **options) for own in (table, pd.concat([idle, table], ignore_index=True)))
        assert_alike(beside.scores[90:], alone.scores, ranks=False)
        assert_alike(beside.scores[:90], alone.apply(idle).scores, ranks=False)
        assert beside.scores["rank"][90:].rank(method="min").tolist() == alone.scores["rank"].tolist()


def test_a_few_counted_patterns_show_the_structure_of_all_their_rows_and_weights_name_the_option():
    rng = np.random.default_rng(0)
    answers = pd.DataFrame(rng.normal(size=(30_000, 2)).repeat(3, axis=1) + rng.normal(size=(30_000, 6)) > 0.8)
    table = answers.astype(int).add_prefix("q").value_counts().rename("n").reset_index()
    assert (
        analyze(table, count="n").summary["k"] == analyze(table.assign(n=table.n * 10**6), count="n").summary["k"] == 2
    )
    for options in ({"weight": "n"}, {}):
        assert any("name it in --count" in note for note in analyze(table, **options).summary["notes"])


@pytest.mark.parametrize(
    ("counts", "message"),
    [([1, 2.5, 1], "row 2, column 'n': '2.5' is not a count"), ([1, -1, 1], "row 2"), ([0, 1, 0], "has the count 0")],
)
def test_a_bad_count_is_named(counts, message):
    with pytest.raises(ValueError, match=message):
        analyze(factor_table(3, 2).assign(n=counts), count="n")
