"""Exact hits of every rule on tables with a planted number of factors, and what the default rule costs."""

from collections import defaultdict

import numpy as np

from benchmarks import k_stress, k_suite
from benchmarks.measuring import best_of
from eigenline import choose_k
from eigenline.core import rules
from eigenline.core.moments import digest
from eigenline.core.rules.evidence import Evidence
from eigenline.core.scaling import Scaling
from eigenline.core.spectrum import decompose
from tests.support import factor_table

SEEDS = range(1001, 1006)  # the rule was developed on seeds 0 to 5


def evidence(values):
    scaling = Scaling.fit(summary := digest(values))
    return Evidence(summary, scaling, decompose(summary, scaling), values)


def main():
    for tables in (k_suite, k_stress):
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
    tables = {
        "10 factors": factor_table(5000, 1000, 10, noise=2).to_numpy(),
        "smooth": rng.normal(size=(5000, 1000)).cumsum(1),
    }
    for name, values in tables.items():
        correlation = np.corrcoef(values.T)
        cost = best_of(lambda values=values: choose_k(values)) / best_of(
            lambda matrix=correlation: np.linalg.eigh(matrix)
        )
        print(f"choose_k at 1,000 columns, {name}: {cost:.1f} eigendecompositions")
