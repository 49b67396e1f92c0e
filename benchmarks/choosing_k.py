"""Exact hits of every rule on tables with a planted number of factors, and what the default rule costs."""

from collections import defaultdict

import numpy as np
from attrs import evolve

from benchmarks import k_stress, k_suite, k_unseen
from benchmarks.measuring import best_of
from eigenline import choose_k
from eigenline.core import rules
from eigenline.core.moments import digest
from eigenline.core.rules.evidence import Evidence
from eigenline.core.sampling import sample_capacity
from eigenline.core.scaling import Scaling
from eigenline.core.spectrum import decompose
from tests.support import factor_table

SEEDS = range(1001, 1006)  # the rule was developed on seeds below 100


def evidence(values):
    scaling = Scaling.fit(summary := digest(values))
    return Evidence(summary, scaling, decompose(summary, scaling), values)


def with_categories(numbers, codes, coding):
    """Numbers beside categories that are "known", as in FAMD, or dummies of "every level" or the "first dropped"."""
    blocks = k_unseen.one_hot(codes, drop_first=coding == "first dropped")
    values = np.hstack([numbers, *blocks])
    if coding != "known":
        return evidence(values)
    ends = np.cumsum([part.shape[1] for part in (numbers, *blocks)])
    scaling = Scaling.fit(summary := digest(values))
    scaling = evolve(scaling, scale=np.append(scaling.scale[: ends[0]], np.sqrt(values[:, ends[0] :].mean(0))))
    return Evidence(summary, scaling, decompose(summary, scaling), values, list(map(np.arange, ends[:-1], ends[1:])))


def _categories():
    for coding in ("known", "every level", "first dropped"):
        hits = defaultdict(list)
        for _, k, numbers, codes in k_unseen.categorical(SEEDS[0], each=50):
            found = with_categories(numbers, codes, coding)
            for rule in ("auto", "horn"):
                hits[f"{rule} on {'factors' if k else 'independent'}"].append(rules.answer(rule, found).k == k)
        print(f"Categories, {coding}:", ", ".join(f"{name} {np.mean(each):.1%}" for name, each in hits.items()))


def _costs():
    rng = np.random.default_rng(1001)
    tables = {
        "20,000 x 1,536, 10 factors": factor_table(20_000, 1536, 10, noise=2).to_numpy(),
        "300 x 20,000, 10 factors": factor_table(300, 20_000, 10, noise=2).to_numpy(),
        "5,000 x 1,000, random walks": rng.normal(size=(5000, 1000)).cumsum(1),
    }
    for name, values in tables.items():
        found = evolve(evidence(values), sample=values[: sample_capacity(values.shape[1])])

        def every_rule(found=found):
            fresh = evolve(found)
            return [rules.answer(rule, fresh) for rule in rules.RULES]

        cost = best_of(every_rule) / best_of(lambda values=values: evidence(values))
        print(f"All rules on {name}: {cost:.2f} of the PCA's own time")


def main():
    for tables in (k_suite, k_stress, k_unseen):
        by_rule, by_family = defaultdict(list), defaultdict(list)
        for family, k, values in (case for seed in SEEDS for case in tables.cases(seed)):
            found = evidence(values)
            for rule in rules.RULES:
                by_rule[rule].append(rules.answer(rule, found).k == k)
            by_family[family].append(by_rule["auto"][-1])
        for hits in (by_rule, by_family):
            print(tables.__name__, ", ".join(f"{name} {np.mean(each):.1%}" for name, each in hits.items()))
    rng = np.random.default_rng(1001)
    shapes = zip(rng.integers(30, 2000, 2000), rng.integers(2, 100, 2000), strict=True)
    print(f"0 on pure noise: {np.mean([choose_k(rng.normal(size=shape)) == 0 for shape in shapes]):.1%}")
    _categories()
    _costs()
