"""`analyze` with gaps, categories and many classes, against scikit-learn's imputer, scaler, encoder and PCA."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.measuring import best_in_turns, best_of, compare
from benchmarks.tables import table
from eigenline import analyze

KINDS = {"plain": {}, "2% gaps": {"gaps": 0.02}, "2% gaps and 10 categories": {"gaps": 0.02, "categories": 10}}


def peer_for(gaps=0.0, categories=0):
    """The shortest scikit-learn pipeline that takes such a table."""
    numbers = make_pipeline(SimpleImputer(), StandardScaler()) if gaps else StandardScaler()
    if not categories:
        return make_pipeline(numbers, PCA(10))
    both = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (OneHotEncoder(sparse_output=False), make_column_selector(dtype_exclude="number")),
    )
    return make_pipeline(both, PCA(10))


def race(rows, name, kind):
    frame = table(rows, 100, **kind).to_pandas().copy()
    works = [lambda: analyze(frame, categories="all").scores, lambda: peer_for(**kind).fit_transform(frame)]
    ours, peer = best_in_turns(works, 3)
    compare(f"analyze(frame).scores, {rows:,} x 100, {name}", ours, "scikit-learn", peer)


def topics(rows=5000, columns=384, classes=77):
    """Rows like embedded texts: topics that overlap, and a spectrum that fades slowly."""
    rng, fading = np.random.default_rng(0), np.arange(1, columns + 1) ** -0.7
    topic = rng.integers(classes, size=rows)
    hidden = (0.7 * rng.normal(size=(classes, columns))[topic] + rng.normal(size=(rows, columns))) * fading
    values = hidden @ np.linalg.qr(rng.normal(size=(columns, columns)))[0]
    return pd.DataFrame(values).add_prefix("x"), np.char.add("topic ", topic.astype(str))


def race_on_many_classes():
    values, topic = topics()
    ours = best_of(lambda: analyze(values.assign(topic=topic), target="topic").scores, 1)
    pipeline = make_pipeline(StandardScaler(), PCA(100), LogisticRegression(max_iter=5000))
    peer = best_of(lambda: cross_val_score(pipeline, values, topic, scoring="neg_log_loss"), 1)
    compare("77 classes, 5,000 x 384: 100 values of k, nested", ours, "scikit-learn at one k, not nested", peer)


def main():
    for rows in (20_000, 1_000_000):
        for name, kind in KINDS.items():
            race(rows, name, kind)
    race_on_many_classes()
