"""How many components to keep: every rule's answer, and the one that counts."""

import math
from typing import Any

from attrs import frozen

from eigenline.core import rules
from eigenline.core.rules.evidence import Answer, Evidence
from eigenline.core.scaling import Scaling
from eigenline.core.spectrum import Spectrum
from eigenline.errors import InputError
from eigenline.pipeline import comparison
from eigenline.pipeline.prediction import cross_validate, pose
from eigenline.prepare.stats import TableStats
from eigenline.schemas.settings import Settings
from eigenline.words import count, metric_name


@frozen(eq=False)
class Choice:
    k: int
    rule: str
    reason: str
    answers: dict[str, Answer]
    evidence: Evidence
    notes: list[str]
    cv: dict[str, Any] | None = None
    entry: comparison.Entry | None = None  # of the method that takes PCA's place


def choose(
    features: TableStats, scaling: Scaling, spectrum: Spectrum, settings: Settings, binding: bool = True
) -> Choice:
    """Unless the choice is ``binding``, a batch too small for the rule or the folds falls back to auto."""
    evidence = Evidence(features.digest, scaling, spectrum, features.sample.values)
    answers = {name: rules.answer(name, evidence) for name in rules.RULES}
    try:
        return _choose(features, evidence, answers, settings, binding)
    except InputError:
        if binding:
            raise
        return Choice(answers["auto"].k or spectrum.rank, "auto", answers["auto"].reason, answers, evidence, [])


def _choose(
    features: TableStats, evidence: Evidence, answers: dict[str, Answer], settings: Settings, binding: bool
) -> Choice:
    request, rank = rules.parse_request(settings.k), evidence.spectrum.rank
    found = answers[request] if isinstance(request, str) else rules.answer(request, evidence)
    rule = request if isinstance(request, str) else "fixed" if isinstance(request, int) else "cumulative"
    k, reason, notes = rules.insist(request, found), found.reason, []
    cv = entry = None
    other_method = settings.method != "pca" and binding
    if rank and (features.labelled or other_method):
        problem = pose(features, settings)
        notes += problem.notes
        if problem.contest.target:
            cv = cross_validate(problem, features, rank, {name: answer.k for name, answer in answers.items()}, settings)
        if other_method:
            limits = comparison.limits_for(problem, settings)
            entry = comparison.enter(settings.method, problem, limits, evidence.scaling, features.names, math.inf)
    if cv and request == "auto":
        k, rule = cv["k"], "target"
        reason = f"the smallest k within one standard error of the best held-out {metric_name(cv['metric'])}"
        if cv["best_k"] == settings.max_components < rank:
            notes.append(
                f"The held-out score was still rising at k = {cv['best_k']}; raise --max-components to try more."
            )
    if not k and rank:
        k, reason = rank, "no shared structure was found, so every component is kept"
        notes.append(
            f"The rule {rule} finds no shared structure, "
            f"so all {count(rank, 'component')} are kept and nothing is reduced."
        )
    if isinstance(request, int) and k < request:
        notes.append(f"k is {reason}.")
    return Choice(k, rule, reason, answers, evidence, notes, cv, entry)
