"""How many components to keep: every rule's answer, and the one that counts."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from attrs import evolve, frozen

from eigenline.core import rules
from eigenline.core.rules import serial
from eigenline.core.rules.evidence import Answer, Evidence
from eigenline.core.spectrum import Spectrum
from eigenline.errors import InputError
from eigenline.model.notes import Note, Topic
from eigenline.pipeline.predict import comparison, learning
from eigenline.pipeline.predict.prediction import CrossValidation, Question, cross_validate, make_folds
from eigenline.prepare.preparation import Preparation
from eigenline.prepare.stats import TableStats
from eigenline.prepare.times import timeline_of
from eigenline.words import metric_name


@frozen(eq=False)
class Choice:
    """The number of components to keep, the rule and the reason behind it, and any cross-validation that was run."""

    k: int
    rule: str
    reason: str
    evidence: Evidence
    findings: Sequence[Note] = ()
    cv: dict[str, Any] | None = None
    entry: comparison.MethodResult | None = None  # of the method that takes PCA's place
    problem: CrossValidation | None = None  # with a target
    held_out: learning.HeldOut | None = None  # the predictions of the outputs that are kept

    @cached_property
    def answers(self) -> dict[str, Answer]:
        """Return what every rule would keep, by its name."""
        return {name: rules.answer(name, self.evidence) for name in rules.RULES}


def evidence_of(preparation: Preparation, features: TableStats, spectrum: Spectrum) -> Evidence:
    """Return what the rules for k need to know of a prepared table and its spectrum."""
    groups = list(preparation.columns.level_groups.values())
    sample, rows = features.sample.values, features.effective_rows
    timeline = None if preparation.columns.lags else timeline_of(features.sample, preparation.columns)
    evidence = Evidence(features.digest, preparation.scaling, spectrum, sample, groups, rows, features.observed)
    return evolve(evidence, stand_ins=serial.stand_ins(evidence, timeline))


def by_rule(request: rules.Request, evidence: Evidence) -> Choice:
    """Return the choice of a rule, a share of the variance or a number.

    Where nothing is shared, every component is kept. Where columns only drift together, those that sum that up are.
    """
    found, rank = rules.answer(request, evidence), evidence.spectrum.rank
    rule = {int: "fixed", float: "cumulative", rules.ByNeighbours: "neighbours"}.get(type(request), str(request))
    k = rules.insist(request, found)
    if not k and evidence.stand_ins and (drifting := rules.answer(request, evolve(evidence, stand_ins={})).k):
        reason = "no shared structure was found beyond drift, so those that sum up the drift are kept"
        return Choice(drifting, rule, reason, evidence, [Note(Topic.ONLY_DRIFT, figures={"rule": rule})])
    if not k and rank:
        reason = "no shared structure was found, so every component is kept"
        return Choice(rank, rule, reason, evidence, [Note(Topic.NO_STRUCTURE, figures={"rule": rule, "k": rank})])
    capped = isinstance(request, int) and k < request
    findings = [Note(Topic.K_CAPPED, figures={"reason": found.reason})] if capped else []
    return Choice(k, rule, found.reason, evidence, findings)


def reason_by_target(metric: str) -> str:
    """Return the words that explain a k which was chosen by this held-out metric."""
    return f"the smallest k within one standard error of the best held-out {metric_name(metric)}"


def choose_k(
    stats: TableStats,
    preparation: Preparation,
    evidence: Evidence,
    request: rules.Request,
    question: Question,
    method: str = "pca",
) -> Choice:
    """Return the choice of k: by the target if there is one and the request is auto, and otherwise by the request.

    ``stats`` is of the columns as they were read.
    """
    choice, rank = by_rule(request, evidence), evidence.spectrum.rank
    if not rank or not (stats.labelled or method != "pca"):
        return choice
    problem, cv, entry = make_folds(stats, preparation, question), None, None
    findings = list(problem.findings)
    if problem.cv_data.target:
        cv = cross_validate(problem, rank, {name: answer.k for name, answer in choice.answers.items()})
        if request == "auto":
            choice = Choice(cv["k"], "target", reason_by_target(cv["metric"]), evidence)
            if cv["best_k"] == question.most < rank:
                findings.append(Note(Topic.STILL_RISING, figures={"k": cv["best_k"]}))
    if method != "pca":
        entry = comparison.evaluate_method(
            method, problem, comparison.limits_for(problem, request), preparation, math.inf
        )
    choice = evolve(choice, findings=[*findings, *choice.findings], cv=cv, entry=entry)
    return _with_predictions(choice, problem, cv) if cv else choice


def _with_predictions(choice: Choice, problem: CrossValidation, cv: dict[str, Any]) -> Choice:
    held_out = learning.nested(problem, "pca", cv)
    cv = cv | ({"nested_auc": held_out.scores["auc"]} if "auc" in held_out.scores else {})
    if choice.entry:
        held_out = learning.nested(problem, choice.entry.facts["name"], choice.entry.facts)
    elif choice.rule != "target":
        held_out = learning.at_fixed_size(problem, cv, choice.k)
    return evolve(choice, cv=cv, problem=problem, held_out=held_out)


def own_choice(
    stats: TableStats, preparation: Preparation, evidence: Evidence, request: rules.Request, question: Question
) -> Choice:
    """Return the k that a batch would keep by itself. One too small for the rule or the folds falls back to auto."""
    try:
        return choose_k(stats, preparation, evidence, request, question)
    except InputError:
        return by_rule("auto", evidence)
