"""Choosing k by how well the components predict the target, and what is reported about that."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from eigenline.core import AnyArray, Indices
from eigenline.core.cross_validation import folds
from eigenline.core.cross_validation.components import Scope, study_components, study_moments
from eigenline.core.cross_validation.learners import Learner, Linear, select_learner
from eigenline.core.cross_validation.predictors import named_estimator
from eigenline.core.cross_validation.study import Estimate, Study
from eigenline.core.cross_validation.target import Target, looks_like_classes
from eigenline.core.reducers.trial import RECONSTRUCTION, CvData
from eigenline.errors import InputError, option
from eigenline.model.notes import Note, Topic
from eigenline.model.predictor import as_numbers
from eigenline.prepare.identity import canonical_order, copies
from eigenline.prepare.preparation import Preparation
from eigenline.prepare.stats import Labelled, TableStats
from eigenline.prepare.telling import Outcomes
from eigenline.schemas.settings import Settings
from eigenline.sources.block import Block
from eigenline.sources.columns import decided
from eigenline.sources.columns.names import folded
from eigenline.sources.source import ReadOptions
from eigenline.words import count, quoted

_LEAST_ROWS = 6
_MOST_CLASSES = 200


@frozen(eq=False)
class Question:
    """What to predict, by which model, and how to judge it."""

    target: str = ""
    task: str = "auto"
    model: Any = ""  # a name, or a scikit-learn estimator
    scoring: Any = None
    most: int = 100  # components

    @classmethod
    def of(cls, settings: Settings, read_options: ReadOptions | None = None) -> "Question":
        """Return what the settings ask. A target that they or the table's types declare a category is classes."""
        declared = [*settings.category, *decided.recalled(decided.LEVELS, read_options or {})]
        is_category = settings.task == "auto" and folded(settings.target) in map(folded, declared)
        task = "classification" if is_category else settings.task
        return cls(settings.target, task, settings.model, settings.scoring or None, settings.max_components)


@frozen(eq=False)
class CrossValidation:
    """The sampled rows that have a target, dealt into folds, with the model and the metric."""

    question: Question
    cv_data: CvData
    metric: str
    findings: list[Note]
    labelled: Labelled | None

    def study(self, most: int, nested: bool = True) -> tuple[Study, int]:
        """Return the held-out scores of up to ``most`` components, and the number of rows behind them."""
        cv_data, labelled = self.cv_data, self.labelled
        assert cv_data.target and cv_data.learner and labelled
        scope, plan = Scope(cv_data.standardize, most, nested, cv_data.refit, cv_data.coding), cv_data.plan
        if self.uses_moments:
            plan = folds.each_fold_once(np.arange(folds.FOLDS), plan.kind)
            return study_moments(labelled.folds, plan if nested else plan.without_inner(), scope), labelled.count
        plan = plan if nested else plan.without_inner()
        return study_components(cv_data.values, cv_data.target, plan, cv_data.learner, scope), len(cv_data.values)

    @property
    def uses_moments(self) -> bool:
        """Return whether the regression is worked out from the moments of all rows, as the sample has only some."""
        labelled, cv_data = self.labelled, self.cv_data
        sampled = labelled is not None and bool(labelled.folds) and len(labelled.sample) < labelled.count
        return sampled and isinstance(cv_data.learner, Linear) and not cv_data.refit

    @cached_property
    def kept_learner(self) -> Learner:
        """Return the learner that the model keeps, which no unusual scorer turns into scikit-learn's."""
        target = self.cv_data.target
        assert target
        return select_learner(target, _estimator(self.question.model, target))[0]

    @property
    def companion(self) -> str:
        """Return the name of the metric that is shown beside the one that chooses."""
        return self.cv_data.target.metrics[1] if self.cv_data.target else self.metric

    def describe(self, study: Study, choices: list[int], sizes: Sequence[int] = ()) -> dict[str, Any]:
        """Return what every study reports, by summary key: its curve, and the nested score beside a guess's."""
        target, learner = self.cv_data.target, self.cv_data.learner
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
            "nested_k": [sizes[at] if sizes else at + 1 for at in choices],
            "companion": self.companion,
            f"curve_{self.companion}": study.estimate("curve", self.companion).mean,
            f"nested_{self.companion}": study.nested(self.companion, choices).mean[0],
            f"dummy_{self.companion}": study.estimate("dummy", self.companion, study.nested_splits).mean[0],
        }


def make_folds(stats: TableStats, preparation: Preparation, question: Question) -> CrossValidation:
    """Return the sampled rows dealt into folds, with their learner and metric.

    ``stats`` is of the columns as they were read. Without a target the problem is to reconstruct the rows.
    """
    labelled, target, findings = stats.labelled, None, list[Note]()
    sample = labelled.sample if labelled else stats.sample
    if labelled and sample.weights is not None:
        sample = sample.take(np.flatnonzero(sample.weights))
    if "time" not in sample.side and len(sample):
        sample = sample.take(canonical_order(sample))
    if labelled:
        rows, target, findings = _target(sample.beside("target"), question)
        sample = sample if len(rows) == len(sample) else sample.take(rows)
        if unknown := stats.digest.count - labelled.count:
            findings.append(Note(Topic.NO_TARGET, figures={"rows": unknown}))
    if len(sample) < _LEAST_ROWS:
        raise InputError(f"Cross-validation needs at least {_LEAST_ROWS} usable rows, and there are {len(sample)}.")
    twins = copies(sample)
    if repeats := len(twins) - twins.max() - 1:
        findings.append(Note(Topic.COPIES, figures={"rows": repeats}))
    groups = twins if repeats else None
    if "group" in sample.side:
        groups = _group_codes(sample) if groups is None else _linked(_group_codes(sample), groups)
        if groups is None:  # the copies tie the groups into one, so each counts once
            rows = np.sort(np.unique(twins, return_index=True)[1])
            sample, target = sample.take(rows), target and target.take(rows)
            groups = _group_codes(sample)
    plan = folds.deal(len(sample), target.values if target and target.classes else None, groups, sample.times)
    if min(len(plan.rows(split.train)) for split in plan.splits) < 2:
        raise InputError("A training fold would have a single row. Cross-validation needs more rows, or more groups.")
    if labelled and labelled.folds and not preparation.changes(sample):
        labelled = stats.select(preparation.columns.features).labelled
    cv_data, metric = cv_data_of(sample, preparation, plan, target, question)
    return CrossValidation(question, cv_data, metric, findings, labelled)


def outcomes_of(stats: TableStats, question: Question) -> Outcomes | None:
    """Return the sampled rows that have a target, with that target; None if there is none that can be predicted."""
    if not stats.labelled or len(sample := stats.labelled.sample) < _LEAST_ROWS:
        return None
    sample = sample if "time" in sample.side else sample.take(canonical_order(sample))
    try:
        rows, target, _ = _target(sample.beside("target"), question)
    except InputError:  # which is raised when the folds are made
        return None
    return Outcomes.of(sample.take(rows), target)


def cv_data_of(
    rows: Block, preparation: Preparation, plan: folds.Plan, target: Target | None, question: Question
) -> tuple[CvData, str]:
    """Return these rows and folds as features, with the preparation to refit in each fold; and the metric."""
    learner, metric = None, RECONSTRUCTION
    if target:
        target = target if rows.weights is None else evolve(target, weights=rows.weights / rows.weights.mean())
        learner, metric = select_learner(target, _estimator(question.model, target), question.scoring)
    outcomes, features = Outcomes.of(rows, target) if target else None, preparation.features(rows)
    if outcomes:  # so that the learner which the model keeps does not see a row's own target in its features
        outcomes.relearn(preparation.columns, features, np.arange(len(rows)))
    refit = partial(preparation.for_fold, rows, outcomes) if preparation.changes(rows) else None
    observed = ~np.isnan(preparation.encoding.encode(rows)) if refit else None
    standardize = preparation.scaling.standardize
    return CvData(features, target, learner, plan, standardize, refit, observed, preparation.scaling.coding), metric


def _linked(first: Indices, second: Indices) -> Indices | None:
    """Return groups in which two rows are together if they are in either grouping; None if one would fill a fold."""
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(first)), (first, second + len(first))), (2 * len(first),) * 2)
    linked = np.unique(csgraph.connected_components(links, directed=False)[1][first], return_inverse=True)[1]
    return linked if np.bincount(linked).max() <= max(np.bincount(first).max(), len(first) / folds.FOLDS) else None


def cross_validate(problem: CrossValidation, rank: int, rule_answers: Mapping[str, int | None]) -> dict[str, Any]:
    """Return the summary's ``cv``: the curve over k, the choice, and the baselines."""
    metric, companion, labelled = problem.metric, problem.companion, problem.labelled
    study, rows = problem.study(min(rank, problem.question.most))
    sampled = labelled is not None and max(len(labelled.sample), rows) < labelled.count
    curve = study.estimate("curve", metric)
    if not np.isfinite(curve.mean).any():
        raise InputError(f"The score {metric} is undefined on these folds. Choose another {option('scoring')}.")
    found = problem.describe(study, choices := study.inner_choices(metric))
    everything = study.estimate("all", metric, study.nested_splits)
    k = curve.smallest_good_enough() + 1
    reached = {rule: size for rule, size in rule_answers.items() if size is not None and size <= len(curve.mean)}

    def at(size: int, name: str) -> float:
        return float(study.estimate("curve" if size else "dummy", name).mean[max(size - 1, 0)])

    eighty = reached.get("cumulative")
    loses = bool(eighty) and Estimate(curve.by_split[:, [k - 1]]).beats(
        Estimate(curve.by_split[:, [(eighty or 1) - 1]])
    )
    return found | {
        "target": problem.question.target,
        "rows": rows,
        "sampled": sampled,
        "k": k,
        "best_k": int(np.nanargmax(curve.mean)) + 1,
        "all_columns_score": everything.mean[0],
        "predictable": found["predictable"] or everything.beats(study.estimate("dummy", metric, study.nested_splits)),
        "all_columns_win": everything.beats(study.nested(metric, choices)),
        f"all_columns_{companion}": study.estimate("all", companion, study.nested_splits).mean[0],
        "alone": study.estimate("alone", metric).mean,
        f"alone_{companion}": study.estimate("alone", companion).mean,
        "by_rule": {
            rule: {"k": size, "score": at(size, metric), companion: at(size, companion)}
            for rule, size in reached.items()
        },
        "variance_rule_loses": loses and at(k, companion) - at(eighty or 1, companion) > 0.02,
    }


def _target(present: AnyArray, question: Question) -> tuple[Indices, Target, list[Note]]:
    """Return the rows that can be used, their target, and the notes on it."""
    rows, name, inferred = np.arange(len(present)), quoted(question.target), question.task == "auto"
    if present.dtype == object and question.task != "classification":  # numbers whose first cells were empty
        numbers = as_numbers(present)
        present = numbers if np.isfinite(numbers).all() else present
    if len(set(present[:100_000])) < 2:
        raise InputError(f"The target {name} has fewer than two different values, so there is nothing to predict.")
    numbers_asked = question.task == "regression"
    if present.dtype != object and (numbers_asked or (inferred and not looks_like_classes(present))):
        return rows, Target(present), [Note(Topic.TARGET_IS_NUMBERS, [question.target], {"inferred": inferred})]
    everyone = Target.of_classes(present)
    assert everyone.labels is not None
    rare = np.bincount(everyone.values) < folds.LEAST_FOLDS
    if everyone.classes > _MOST_CLASSES or (~rare).sum() < 2:
        raise InputError(
            f"The target {name} has {count(everyone.classes, 'class', 'classes')}, {(~rare).sum()} of them with at "
            f"least {folds.LEAST_FOLDS} rows. It needs 2 to {_MOST_CLASSES} such classes; for numbers, use "
            f"{option('task', 'regression')}."
        )
    common = ~rare[everyone.values]
    target = Target.of_classes(present[common])
    findings = [Note(Topic.TARGET_IS_CLASSES, [question.target], {"inferred": inferred, "classes": target.labels})]
    if rare.any():
        findings.append(Note(Topic.RARE_CLASSES, figures={"classes": everyone.labels[rare]}))
    spellings = Counter(str(label).casefold() for label in everyone.labels)
    if alike := [str(label) for label in everyone.labels if spellings[str(label).casefold()] > 1]:
        findings.append(Note(Topic.CLASSES_ALIKE, figures={"classes": alike}))
    return rows[common], target, findings


def _group_codes(sample: Block) -> Indices:
    """Return each row's group number. A row with no group is a group of its own."""
    codes = pd.factorize(sample.beside("group"), sort=True)[0]
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)


def _estimator(name: Any, target: Target) -> Any:
    if not isinstance(name, str):
        return name
    if name.lower() in ("", "lda", "logistic" if target.classes else "linear"):
        return "lda" if name.lower() == "lda" else None
    return named_estimator(name, target.classes)
