"""A data set of embeddings."""

import pandas as pd
from numpy.testing import assert_allclose

from eigenline.datasets.references.promotion import promote
from tests.datasets.test_datasets import BareSite
from tests.support import drop
from tests.watch.test_vectors import night


def test_nights_that_are_cut_from_files_alarm_on_new_topics_and_promote_with_one_scale(own_home, tmp_path):
    site = BareSite(tmp_path)
    site.define(time="day", k="neighbours=0.7", whiten=True)
    days = [night(day, new=0.5 * (day == 4)).assign(day=pd.Timestamp(2026, 3, day)) for day in (1, 2, 3, 4)]
    late = days[2][60:].assign(meaning=[vector.astype("f4") for vector in days[2]["meaning"][60:]])
    for number, rows in enumerate([days[0], pd.concat([days[1], days[2][:60]]), late, days[3]]):
        drop(rows.to_parquet(index=False), site.inbox / f"part{number}.parquet", minutes_ago=50 - number)
    summaries = site.nightly()
    assert [(summary["rows"], summary["status"]) for summary in summaries] == [(120, "ok")] * 3 + [(120, "alarm")]
    assert (summaries[-1]["alarm_columns"], summaries[-1]["vectors"]) == (["meaning"], {"meaning": 24})
    model = promote(site.store, site.store.ledger(), [1, 2, 3], site.store.read().settings())
    assert model.k_rule == "neighbours" and model.output.whitened_by is not None
    assert_allclose(model.scaling.scale, model.scaling.scale[0])
