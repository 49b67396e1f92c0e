"""A learner once it is fitted. It is arrays and names, so that it can be stored with no pickle."""

import zipfile
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from attrs import frozen

from eigenline.core import AnyArray, Array
from eigenline.core.cross_validation.logistic import log_probabilities
from eigenline.errors import InputError, option


class Predicted(NamedTuple):
    """A prediction for each row, with each class's log-probability if the model has those."""

    values: AnyArray  # numbers, or class codes
    log_probabilities: Array | None = None  # classes by rows


@frozen(eq=False)
class Coefficients:
    """An intercept and a weight for each column: of a number, of one logit for two classes, or of one for each."""

    weights: Array
    classes: int = 0

    @property
    def has_probabilities(self) -> bool:
        """Return whether it predicts classes, which always come with probabilities."""
        return bool(self.classes)

    def predict(self, features: Array) -> Predicted:
        """Return each row's number, or its likeliest class with the log-probabilities."""
        sums = self.weights[0][:, None] + self.weights[1:].T @ features.T
        if not self.classes:
            return Predicted(sums[0])
        found = log_probabilities(sums)
        return Predicted(found.argmax(0), found)


class _ScikitLearn:
    """Predicts with a fitted scikit-learn ``estimator``."""

    name: str
    classes: int
    estimator: Any

    @property
    def has_probabilities(self) -> bool:
        return hasattr(self.estimator, "predict_proba") and bool(self.classes)

    def predict(self, features: Array) -> Predicted:
        try:
            values = np.ravel(self.estimator.predict(features))
            if not self.has_probabilities:
                return Predicted(values.astype(np.intp if self.classes else float))
            probabilities = np.zeros((self.classes, len(features)))
            probabilities[self.estimator.classes_] = self.estimator.predict_proba(features).T
        except ValueError as error:
            raise InputError(
                f"{self.name} cannot predict these rows: {error} Fit another {option('model')}."
            ) from error
        return Predicted(values, np.log(np.maximum(probabilities, np.finfo(float).tiny)))


@frozen(eq=False, slots=False)
class PackedEstimator(_ScikitLearn):
    """A fitted scikit-learn estimator as the bytes of a skops file, which is no pickle and can run no code."""

    name: str
    packed: AnyArray
    classes: int = 0

    @cached_property
    def estimator(self) -> Any:
        """Return the estimator, which is unpacked when it is first used. Only scikit-learn's own types are trusted."""
        import skops.io

        data = self.packed.tobytes()
        try:
            trusted = [kind for kind in skops.io.get_untrusted_types(data=data) if kind.startswith("sklearn.")]
            return skops.io.loads(data, trusted=trusted)
        except (TypeError, ValueError, KeyError, AttributeError, ImportError, zipfile.BadZipFile) as error:
            raise InputError(f"The model's {self.name} cannot be loaded ({error}). Fit the model again.") from error


@frozen(eq=False, slots=False)
class TrainingRows(_ScikitLearn):
    """A scikit-learn class, kept as its name and the rows to fit it to. That is done, seeded, when it is first used."""

    name: str
    features: Array
    target: AnyArray  # numbers, or class codes
    weights: Array | None = None
    classes: int = 0

    @cached_property
    def estimator(self) -> Any:
        """Return the estimator, which is fitted to the stored rows when it is first used."""
        return fit_estimator(named_estimator(self.name, self.classes), self.features, self.target, self.weights)

    def for_storing(self) -> "PackedEstimator | TrainingRows":
        """Return the fitted estimator without the rows, unless it holds rows by its nature, as neighbours do."""
        import skops.io

        arrays = [array for array in vars(self.estimator).values() if isinstance(array, np.ndarray) and array.ndim == 2]
        by_rows = any(len(array) == len(self.features) for array in arrays) or hasattr(
            self.estimator, "support_vectors_"
        )
        if by_rows or self.name.startswith("GaussianProcess"):
            return self
        packed = skops.io.dumps(self.estimator, compression=zipfile.ZIP_DEFLATED, compresslevel=1)
        return PackedEstimator(self.name, np.frombuffer(packed, np.uint8), self.classes)


Fitted = Coefficients | PackedEstimator | TrainingRows


def named_estimator(name: str, classes: int) -> Any:
    """Return a new, seeded scikit-learn estimator of the named class.

    No other class can be named, since a setting must not import code of its choosing.
    """
    kind = "classifier" if classes else "regressor"
    try:
        estimator = _estimator_classes(kind)[name.rpartition(".")[2]]()
    except (KeyError, TypeError):
        example = "SVC or RandomForestClassifier" if classes else "Ridge or RandomForestRegressor"
        raise InputError(
            f"{option('model', name)} is no scikit-learn {kind} that works with its defaults. Try {example}."
        ) from None
    return estimator.set_params(random_state=0) if "random_state" in estimator.get_params() else estimator


@cache
def _estimator_classes(kind: str) -> dict[str, type]:
    """Return scikit-learn's classifiers or regressors by name.

    They are listed once, before any fold's thread asks, as the listing imports modules and is not safe in threads.
    """
    from sklearn.utils import all_estimators

    return dict(all_estimators(kind))


def fit_estimator(estimator: Any, features: Array, target: AnyArray, weights: Array | None) -> Any:
    """Fit a scikit-learn estimator and return it. Raises InputError if there are weights and it takes none."""
    from sklearn.utils.validation import has_fit_parameter

    if weights is None:
        return estimator.fit(features, target)
    if not has_fit_parameter(estimator, "sample_weight"):
        raise InputError(
            f"{type(estimator).__name__} takes no row weights. Choose another {option('model')}, or drop "
            f"{option('weight')}."
        )
    return estimator.fit(features, target, sample_weight=weights)
