"""Choosing k by how well the components predict the target, and what is reported about that."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen

from eigenline.core import AnyArray, Indices
from eigenline.core.reducers.trial import RECONSTRUCTION, Contest
from eigenline.core.validation import folds
from eigenline.core.validation.components import Scope, study_components, study_moments
from eigenline.core.validation.learners import Linear, select_learner
from eigenline.core.validation.study import Estimate, Study
from eigenline.core.validation.target import Target, looks_like_classes
from eigenline.errors import InputError
from eigenline.prepare.stats import TableStats
from eigenline.schemas.settings import Settings
from eigenline.sources.block import Block
from eigenline.words import count, listing, quoted

_LEAST_ROWS = 6
_MOST_CLASSES = 200


@frozen(eq=False)
class Problem:
    """The sampled rows that have a target, dealt into folds, with the model and the metric."""

    contest: Contest
    metric: str
    notes: list[str]

    @property
    def companion(self) -> str:
        """The metric that is shown beside the one that chooses."""
        return self.contest.target.metrics[1] if self.contest.target else self.metric

    def describe(self, study: Study, choices: list[int]) -> dict[str, Any]:
        """What every study reports: its curve, and the nested score beside the dummy's."""
        target, learner = self.contest.target, self.contest.learner
        curve, nested = study.estimate("curve", self.metric), study.nested(self.metric, choices)
        return {
            "task": "reconstruction" if not target else "classification" if target.classes else "regression",
            "model": learner.name if learner else None,
            "folds": f"{len(study.plan.splits)} {study.plan.kind}",
            "metric": self.metric,
            "curve": curve.mean,
            "errors": curve.error,
            "nested_score": nested.mean[0],
            "nested_error": nested.error[0],
            "dummy_score": study.estimate("dummy", self.metric, study.nested_splits).mean[0],
            "predictable": nested.beats(study.estimate("dummy", self.metric, study.nested_splits)),
            "companion": self.companion,
            f"curve_{self.companion}": study.estimate("curve", self.companion).mean,
            f"nested_{self.companion}": study.nested(self.companion, choices).mean[0],
            f"dummy_{self.companion}": study.estimate("dummy", self.companion, study.nested_splits).mean[0],
        }


def pose(features: TableStats, settings: Settings) -> Problem:
    """Without a target the problem is to reconstruct the rows."""
    sample, target, notes = features.sample, None, list[str]()
    if labelled := features.labelled:
        rows, target, notes = _target(labelled.sample.beside("target"), settings)
        sample = labelled.sample.take(rows)
        if unknown := features.digest.count - labelled.count:
            notes.append(f"{count(unknown, 'row has', 'rows have')} no target: scored, but not used to choose k.")
    if len(sample) < _LEAST_ROWS:
        raise InputError(f"Cross-validation needs at least {_LEAST_ROWS} usable rows, and there are {len(sample)}.")
    classes = target.values if target and target.classes else None
    groups = _group_codes(sample) if "group" in sample.side else None
    if "time" in sample.side:
        plan = folds.forward(sample.beside("time"), groups)
    else:
        plan = folds.shuffled(len(sample), classes) if groups is None else folds.grouped(groups, classes)
    if min(len(plan.rows(split.train)) for split in plan.splits) < 2:
        raise InputError("A training fold would have a single row. Cross-validation needs more rows, or more groups.")
    if target is None:
        return Problem(Contest(sample.values, None, None, plan, settings.standardize), RECONSTRUCTION, notes)
    learner, metric = select_learner(target, _estimator(settings.model, target), settings.scoring or None)
    return Problem(Contest(sample.values, target, learner, plan, settings.standardize), metric, notes)


def cross_validate(
    problem: Problem, features: TableStats, rank: int, rule_answers: Mapping[str, int | None], settings: Settings
) -> dict[str, Any]:
    """The summary's ``cv``: the curve over k, the choice, and the baselines."""
    contest, metric, companion = problem.contest, problem.metric, problem.companion
    assert contest.target and contest.learner
    scope, rows = Scope(settings.standardize, min(rank, settings.max_components), baselines=True), len(contest.values)
    labelled = features.labelled
    sampled = labelled is not None and len(labelled.sample) < labelled.count
    if labelled and labelled.folds and sampled and isinstance(contest.learner, Linear):
        study = study_moments(labelled.folds, folds.each_fold_once(np.arange(folds.FOLDS), contest.plan.kind), scope)
        rows, sampled = labelled.count, False
    else:
        study = study_components(contest.values, contest.target, contest.plan, contest.learner, scope)
    curve = study.estimate("curve", metric)
    if not np.isfinite(curve.mean).any():
        raise InputError(f"The score {metric} is undefined on these folds. Choose another --scoring.")
    found = problem.describe(study, study.inner_choices(metric))
    k = curve.smallest_good_enough() + 1
    reached = {rule: own for rule, own in rule_answers.items() if own is not None and own <= len(curve.mean)}

    def at(own: int, name: str) -> float:
        return float(study.estimate("curve" if own else "dummy", name).mean[max(own - 1, 0)])

    eighty = reached.get("cumulative")
    loses = bool(eighty) and Estimate(curve.by_split[:, [k - 1]]).beats(
        Estimate(curve.by_split[:, [(eighty or 1) - 1]])
    )
    return found | {
        "target": settings.target,
        "rows": rows,
        "sampled": sampled,
        "k": k,
        "best_k": int(np.nanargmax(curve.mean)) + 1,
        "all_columns_score": study.estimate("all", metric, study.nested_splits).mean[0],
        f"all_columns_{companion}": study.estimate("all", companion, study.nested_splits).mean[0],
        "alone": study.estimate("alone", metric).mean,
        f"alone_{companion}": study.estimate("alone", companion).mean,
        "by_rule": {
            rule: {"k": own, "score": at(own, metric), companion: at(own, companion)} for rule, own in reached.items()
        },
        "variance_rule_loses": loses and at(k, companion) - at(eighty or 1, companion) > 0.02,
    }


def _target(present: AnyArray, settings: Settings) -> tuple[Indices, Target, list[str]]:
    """The rows that can be used, their target, and what to say about it."""
    rows, name, notes = np.arange(len(present)), quoted(settings.target), list[str]()
    if present.dtype == object and settings.task != "classification":  # numbers whose first cells were empty
        numbers = pd.to_numeric(pd.Series(present, dtype="str").str.replace(",", "."), errors="coerce").to_numpy(float)
        present = numbers if np.isfinite(numbers).all() else present
    if len(set(present[:100_000])) < 2:
        raise InputError(f"The target {name} has fewer than two different values, so there is nothing to predict.")
    if present.dtype != object and (settings.task == "regression" or not looks_like_classes(present)):
        why = "as asked" if settings.task != "auto" else "inferred; --task classification overrides it"
        return rows, Target(present), [f"The target {name} is treated as numbers ({why}).", *notes]
    everyone = Target.of_classes(present)
    assert everyone.labels is not None
    rare = np.bincount(everyone.values) < folds.LEAST_FOLDS
    if everyone.classes > _MOST_CLASSES or (~rare).sum() < 2:
        raise InputError(
            f"The target {name} has {count(everyone.classes, 'class', 'classes')}, "
            f"{(~rare).sum()} of them with at least "
            f"{folds.LEAST_FOLDS} rows. It needs 2 to {_MOST_CLASSES} such classes; for numbers, "
            "pass --task regression."
        )
    if rare.any():
        notes.append(
            f"Classes too rare to cross-validate were not used to choose k: {listing(map(str, everyone.labels[rare]))}."
        )
    spellings = Counter(str(label).casefold() for label in everyone.labels)
    if alike := [str(label) for label in everyone.labels if spellings[str(label).casefold()] > 1]:
        notes.append(
            f"These differ only in letter case, and count as different classes: {listing(map(quoted, alike))}."
        )
    common = ~rare[everyone.values]
    target = Target.of_classes(present[common])
    why = "as asked" if settings.task != "auto" else "inferred; --task regression overrides it"
    assert target.labels is not None
    classes = listing((f"{label:g}" if isinstance(label, float) else quoted(label) for label in target.labels), 10)
    return (
        rows[common],
        target,
        [f"The target {name} is treated as {target.classes} classes, {classes} ({why}).", *notes],
    )


def _group_codes(sample: Block) -> Indices:
    """A row with no group is a group of its own."""
    codes = pd.factorize(sample.beside("group"), sort=True)[0]
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)


def _estimator(name: str, target: Target) -> Any:
    """Only scikit-learn's own classes can be named, since a setting must not import code of its choosing."""
    if name.lower() in ("", "lda", "logistic" if target.classes else "linear"):
        return "lda" if name.lower() == "lda" else None
    from sklearn.utils import all_estimators

    kind = "classifier" if target.classes else "regressor"
    known = dict(all_estimators(kind))
    try:
        estimator = known[name.rpartition(".")[2]]()
    except (KeyError, TypeError):
        example = "SVC or RandomForestClassifier" if target.classes else "Ridge or RandomForestRegressor"
        raise InputError(
            f"--model {name} is no scikit-learn {kind} that works with its defaults. Try {example}."
        ) from None
    return estimator.set_params(random_state=0) if "random_state" in estimator.get_params() else estimator
