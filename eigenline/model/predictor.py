"""The part of a model that predicts its target."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from attrs import frozen

from eigenline.core import AnyArray, Array, Indices
from eigenline.core.cross_validation.performance import Performance, performance
from eigenline.core.cross_validation.predictors import Fitted, Predicted
from eigenline.core.cross_validation.target import Target
from eigenline.schemas.contract import LARGEST_VALUE
from eigenline.sources.block import Block

PREDICTION = "prediction"
_TRUTHS = {"true": True, "false": False}


def as_numbers(target: AnyArray) -> Array:
    """Return a target as numbers, with NaN where one that was read as text is no number."""
    if target.dtype != object:
        return target
    return pd.to_numeric(pd.Series(target, dtype="str").str.replace(",", "."), errors="coerce").to_numpy(float)


def as_written(labels: AnyArray) -> list[Any]:
    """Return the classes in the type that the user knows them by: whole or other numbers, booleans or text."""
    if labels.dtype == object and sorted(label.casefold() for label in labels) == ["false", "true"]:
        return [_TRUTHS[label.casefold()] for label in labels]
    numbers = as_numbers(labels)
    if not (np.abs(numbers) < 2**53).all():
        return list(labels.tolist())
    typed = numbers.astype(np.int64) if (numbers == numbers.round()).all() else numbers
    spelled = [f"{number:.15g}" for number in numbers]
    return list((typed if labels.dtype != object or spelled == labels.tolist() else labels).tolist())  # 007 is text


@frozen(eq=False)
class Predictor:
    """A learner fitted to a model's outputs, with its target's name and classes and its held-out scores."""

    target: str
    learner: str
    fitted: Fitted
    classes: list[Any]  # none for numbers
    rows: int  # that it was fitted to
    held_out: dict[str, float]  # its cross-validated scores, by metric

    @cached_property
    def names(self) -> list[str]:
        """Return the names of the columns that it adds to the scores: the prediction, and any probabilities."""
        return [PREDICTION, *(f"p_{label}" for label in self.classes if self.fitted.has_probabilities)]

    def columns(self, predicted: Predicted) -> dict[str, pa.Array]:
        """Return the predictions as Arrow columns, by `names`, with classes as the user wrote them."""
        values, logs = pa.array(predicted.values), predicted.log_probabilities
        first = pa.array(self.classes).take(values) if self.classes else values
        return dict(zip(self.names, [first, *map(pa.array, () if logs is None else np.exp(logs))], strict=True))

    def judge(self, block: Block, predicted: Predicted) -> list[Performance]:
        """Return a list of one `Performance` for the rows that have a target, or an empty list if none has."""
        rows, truth = self.observed(block)
        logs = None if predicted.log_probabilities is None else predicted.log_probabilities[:, rows]
        return [performance(truth, Predicted(predicted.values[rows], logs))] if len(rows) else []

    def observed(self, block: Block) -> tuple[Indices, Target]:
        """Return the positions of the rows that have a target and a weight, and that target.

        An unknown class is one past the last code.
        """
        values = block.beside("target") if self.classes else as_numbers(block.beside("target"))
        weights = block.weights
        known = pd.notna(values) if self.classes else np.abs(values) <= LARGEST_VALUE
        rows = np.flatnonzero(known if weights is None else known & (weights > 0))
        weights = None if weights is None else weights[rows]
        if not self.classes:
            return rows, Target(values[rows], None, weights)
        codes, spellings = pd.factorize(values[rows])
        return rows, Target(self.codes(spellings)[codes], np.array(self.classes), weights)

    def codes(self, spellings: AnyArray) -> Indices:
        """Return each label's class number, or one past the last if it is unknown.

        A class that is spelled otherwise, as ``YES`` for ``Yes`` or ``1`` for ``true``, is still that class.
        """
        exact = {str(label): code for code, label in enumerate(self.classes)}
        alike = {key: code for code, key in enumerate(_loosely(np.array(list(exact), object)))}
        pairs = zip(map(str, spellings), _loosely(spellings), strict=True)
        return np.array([exact.get(text, alike.get(key, len(exact))) for text, key in pairs], np.intp)


def _loosely(labels: AnyArray) -> list[Any]:
    folded = (str(label).casefold() for label in labels)
    numbers = as_numbers(labels).tolist()
    answers = _TRUTHS | {"yes": True, "no": False}
    return [
        answers.get(text, text) if np.isnan(number) else number for text, number in zip(folded, numbers, strict=True)
    ]
