"""Every property of `test_invariance`, at once, through every way in.

One model is fitted by `analyze` to plain rows in a frame. Each way in gets the same rows in disguise: shuffled, in
other units, counted in place of copied, among rows of weight 0, and in another form. It must score new rows alike.
"""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings

from eigenline import AutoPCA, analyze
from tests.datasets.feeds import Feed, Inbox, execute
from tests.library.test_invariance import (
    NUMBERS,
    TRANSFORMS,
    assert_alike,
    at_size,
    few,
    seeds,
    served,
    survey,
    with_wild_cells,
)
from tests.sources.test_kinds import in_form

pytestmark = pytest.mark.usefixtures("own_home")
once = settings(few, max_examples=1, suppress_health_check=[HealthCheck.function_scoped_fixture])
# Each transform meets both sizes, and each size every stored form.
CASES = [
    pytest.param(transform, sampled, form, id=f"{transform}-{'sampled' if sampled else 'whole'}-{form}")
    for (transform, sampled), form in zip(
        itertools.product(TRANSFORMS, [False, True]), itertools.cycle(["csv", "parquet", "sqlite"])
    )
]


class Disguise:
    """Fitted and new rows as they are, and changed in every way that must not matter."""

    def __init__(self, seed, transform):
        rng = np.random.default_rng([seed, TRANSFORMS.index(transform)])
        table, unit = survey(rng.integers(10**6)), 1 if transform == "snv" else rng.choice([1e-3, 0.3048, 2.54])
        counts = rng.integers(0, 3, len(table))
        self.options = {"transform": transform, "categories": "all", "weight": "w"}
        self.plain = table.loc[table.index.repeat(counts)].reset_index(drop=True)
        self.plain_new = with_wild_cells(survey(rng.integers(10**6)))
        idle = survey(rng.integers(10**6))[:40].assign(w=0, n=2, kind="fir", amount=lambda rows: -1e3 * rows.amount)
        fitted = pd.concat([table.assign(n=counts), idle]).sample(frac=1, random_state=rng, ignore_index=True)
        self.order = rng.permutation(len(self.plain_new))
        new = self.plain_new.iloc[self.order].assign(n=1).reset_index(drop=True)
        self.fitted, self.new = (rows.assign(amount=rows.amount * unit) for rows in (fitted, new))


def nights_of(tables, folder, form, **options):
    """The data set whose nights are these tables, and each night's scores."""
    inbox, feed, sent = Inbox(folder), None, 0
    for day, table in enumerate(tables, 1):
        if form == "sqlite":
            path = execute(folder / "log.db", append=table.assign(serial=sent + np.arange(len(table))))
            feed = feed or Feed(f"sqlite:///{path}", folder.name, table="readings", since="serial", **options)
        else:
            inbox.put(f"2026-03-{day:02}.{form}", table)
            feed = feed or Feed(folder, folder.name, **options)
        assert [summary["rows"] for summary in feed.nightly()] == [len(table)]
        sent += len(table)
    results = feed.store.results(feed.store.read())
    return feed, [pd.read_parquet(f"{results}/{night}/scores.parquet") for night in range(1, len(tables) + 1)]


@pytest.mark.parametrize(("transform", "sampled", "form"), CASES)
@once
@given(seed=seeds)
def test_every_way_in_scores_rows_in_disguise_alike(transform, sampled, form, tmp_path_factory, seed):
    rows, folder = Disguise(seed, transform), tmp_path_factory.mktemp("forms")
    with at_size(sampled):
        plain = analyze(rows.plain, **rows.options)
        assert plain._analysis.checked.stats.is_complete != sampled
        origin, where = in_form(rows.fitted, form, folder)
        result = analyze(origin, count="n", **where, **rows.options)
        of_fitted, wanted = result.scores, plain.apply(rows.plain_new).scores.iloc[rows.order]
        tables = [rows.fitted, rows.new, rows.new[:1]]
        _, (first, together, alone) = nights_of(tables, tmp_path_factory.mktemp("in"), form, count="n", **rows.options)

    np.testing.assert_allclose(result.spectrum.eigenvalue, plain.spectrum.eigenvalue, atol=1e-6)
    assert_alike(result.apply(rows.fitted).scores, of_fitted)
    for stored in ("frame", "csv", "parquet", "sqlite"):
        origin, where = in_form(rows.new, stored, tmp_path_factory.mktemp(stored))
        assert_alike(result.apply(origin, **where).scores, wanted)
    assert_alike(result.apply(rows.new[:1]).scores, wanted[:1], ranks=False)

    model = served(result)
    assert_alike(wanted, model.predict(rows.new))
    assert_alike(wanted[:1], model.predict(rows.new[:1]))

    # The watch flags a night's rows, by the nights before it.
    assert_alike(first, of_fitted.drop(columns="flagged"))
    assert_alike(together, wanted.drop(columns="flagged"))
    assert_alike(alone, wanted[:1].drop(columns="flagged"), ranks=False)


@once
@given(seed=seeds)
def test_neither_order_nor_unit_nor_form_changes_which_rows_of_a_night_are_flagged(tmp_path_factory, seed):
    nights = [survey(seed + night)[:200].drop(columns="w") for night in range(3)]
    nights[-1].loc[:2, "score"] = [400, -5000, 88]
    order = np.random.default_rng(seed).permutation(200)
    changed = [night.assign(amount=night.amount * 2.54).iloc[order] for night in nights]
    _, plain = nights_of(nights, tmp_path_factory.mktemp("in"), "csv")
    _, disguised = nights_of(changed, tmp_path_factory.mktemp("in"), "parquet")
    assert plain[-1].flagged[:2].all()
    for found, wanted in zip(disguised, plain, strict=True):
        assert_alike(found, wanted.iloc[order])


@pytest.mark.parametrize("sampled", [False, True], ids=["whole", "sampled"])
@once
@given(seed=seeds)
def test_the_estimator_takes_numbers_alone_and_scores_them_alike_in_any_form(sampled, seed):
    rows = Disguise(seed, "none")
    table, new = rows.plain[NUMBERS], rows.plain_new[NUMBERS]
    shuffled, units = table.sample(frac=1, random_state=seed), [2.54, 1e-6, 1000, 1]
    with at_size(sampled):
        wanted = analyze(table).apply(new).scores.filter(regex=r"^PC\d")
        for form in (pd.DataFrame, np.asarray, pl.from_pandas):
            estimator = AutoPCA().fit(form(shuffled * units))
            np.testing.assert_allclose(estimator.transform(form(new * units)), wanted, atol=1e-6)
            np.testing.assert_allclose(estimator.transform(form(new[:1] * units)), wanted[:1], atol=1e-6)
