"""A night reads its columns as the first did."""

import numpy as np
import pandas as pd
import pytest

from eigenline.datasets.references.promotion import promote
from eigenline.pipeline.score.applying import transform as outputs_of
from tests.datasets.test_every_way_in import nights_of
from tests.prepare.test_telling import cities

pytestmark = pytest.mark.usefixtures("own_home")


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
