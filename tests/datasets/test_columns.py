"""A night reads its columns as the first did, and scores a row as every other way in does."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings

from eigenline import analyze
from eigenline.datasets.references.promotion import promote
from eigenline.pipeline.score.applying import transform as outputs_of
from tests.datasets.feeds import Feed, Inbox
from tests.library import test_invariance as invariance
from tests.library.test_invariance import assert_alike, at_size, options_for, survey, with_wild_cells
from tests.prepare.test_telling import cities

pytestmark = pytest.mark.usefixtures("own_home")


def nights_of(tables, folder, suffix="csv", **options):
    """The scores of each table as a night of one data set."""
    inbox = Inbox(folder)
    for day, table in enumerate(tables, 1):
        inbox.put(f"2026-03-{day:02}.{suffix}", table)
    feed = Feed(inbox.folder, folder.name.replace("_", "-"), **options)
    assert [summary["rows"] for summary in feed.nightly()] == list(map(len, tables))
    results = feed.store.results(feed.store.read())
    return feed, [pd.read_parquet(f"{results}/{night}/scores.parquet") for night in range(1, len(tables) + 1)]


@invariance.each_transform
@settings(invariance.few, max_examples=1, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(seed=invariance.seeds)
def test_a_night_minds_neither_batch_nor_order_nor_unit_nor_copies(transform, tmp_path_factory, seed):
    table, options = survey(seed), options_for(transform, seed)
    table["n"] = np.random.default_rng(seed).integers(0, 3, len(table))
    later = with_wild_cells(survey(seed + 1)).assign(n=1)
    lines = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(table)), table.n))
    unit = 1 if transform == "snv" else 2.54
    fitted, *nights = (own.assign(amount=own.amount * unit) for own in (table, later, later[:1]))
    with at_size(sampled=True):
        result = analyze(table.iloc[lines].drop(columns="n").reset_index(drop=True), **options)
        _, (first, together, alone) = nights_of([fitted, *nights], tmp_path_factory.mktemp("in"), count="n", **options)
    # The watch flags a night's rows, by the nights before it.
    assert_alike(first.iloc[lines], result.scores.drop(columns="flagged"), ranks=False)
    assert_alike(together, result.apply(later).scores.drop(columns="flagged"))
    assert_alike(alone, together[:1].drop(columns="flagged"), ranks=False)


def test_a_night_keeps_declared_types_and_codes_and_promotion_learns_from_the_target_again(tmp_path):
    first = cities(900, 40).assign(region=pd.Categorical(np.arange(900) % 3 + 1))
    first = first.assign(x1=first.x1.mask(first.y > first.y.quantile(0.8), -999))
    second = first.assign(y=-first.y, region=first.region.astype(int))
    feed, (one, two) = nights_of([first, second], tmp_path / "in", "parquet", target="y")
    np.testing.assert_allclose(two.prediction, one.prediction)
    assert two.filled_cells.sum() == 180
    model = promote(feed.store, feed.store.ledger(), [2], feed.store.read().settings())
    assert {"city", "region = 2", "x1 (empty)"} <= set(model.columns.features)
    assert outputs_of(model, second).prediction.corr(second.y) > 0.9
