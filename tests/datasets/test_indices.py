"""An index and segments over the nights of a data set."""

from pathlib import Path

import numpy as np
import pandas as pd

from eigenline import load
from eigenline.datasets.references.promotion import promote
from tests.datasets.test_datasets import BareSite
from tests.pipeline.test_segments import blobs


def test_nights_keep_the_index_and_the_labels(own_home, tmp_path, save):
    site, text = BareSite(tmp_path), "indicator,pillar,direction,weight\nx0,a,1,1\nx1,a,-1,3\nx2,b,1,1\nx4,b,1,1\n"
    site.define(index=str(structure := save(text, "index.csv")), segments="3", k="2")
    first = blobs(150)[0].assign(name=[f"u{n}" for n in range(150)])
    second = first.assign(x1=first["x1"] - 2 * (first.index == 7))
    second.loc[9, ["x0", "x1", "x2", "x4"]] = np.nan
    before, tonight = (load(summary["result"]) for summary in site.nightly(first, second))
    same = ~first.index.isin([7, 9])
    pd.testing.assert_frame_equal(*(own.scores.loc[same, ["score", "segment"]] for own in (before, tonight)))
    moved = tonight.ranking.set_index("name")
    assert moved.loc["u7", "move"] > 0
    assert moved.loc["u7", "moved_by"].startswith("x1 +")
    assert moved.loc["u9", ["rank", "move"]].isna().all()
    assert f"<h1>{site.store.name}, night 2" in Path(tonight.summary["result"], "report.html").read_text()

    # Another direction turns PC1 round, and with it the order in which the segments are found.
    structure.write_text(text.replace(",1,1", ",-1,1").replace("-1,3", "1,3"))
    (edited,) = (load(summary["result"]) for summary in site.nightly(first[::-1]))
    np.testing.assert_allclose(edited.scores["score"][::-1], -before.scores["score"])
    assert edited.scores["segment"][::-1].tolist() == before.scores["segment"].tolist()

    structure.unlink()
    model = promote(site.store, site.store.ledger(), [1, 2], site.store.read().settings())
    assert model.index.structure.directions.tolist() == [-1, 1, -1, -1]
    assert model.segments.labels.tolist() == [3, 2, 1]
