"""Run a plan's splits, and read k and an honest score off the curves."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from attrs import frozen

from eigenline.core import Array
from eigenline.core.cross_validation.folds import Cells, Plan, Split
from eigenline.core.cross_validation.target import Scores
from eigenline.core.threads import in_parallel

# "curve" has a score for each size. An outer split may add "alone" (each component), "all" (columns) and "dummy".
Outcome = dict[str, Scores]
Trial = Callable[[Cells, Sequence[Cells]], list[Outcome]]  # train once, test on each
_LARGE_LOSS, _LARGE_PART = 0.02, 0.04  # of the best score, and of the curve's rise to it


@frozen(eq=False)
class Estimate:
    """One row of scores for each split."""

    by_split: Array

    @property
    def mean(self) -> Array:
        """Return the mean score over the splits, at each position on the curve."""
        return self.by_split.mean(0)

    @property
    def error(self) -> Array:
        """Return the standard error of `mean`, which is 0 with a single split."""
        splits = len(self.by_split)
        return self.by_split.std(0, ddof=1) / np.sqrt(splits) if splits > 1 else np.zeros_like(self.mean)

    def smallest_good_enough(self) -> int:
        """Return the first position whose score is within one standard error of the best.

        Folds that differ in difficulty swell that error without making the comparison any less sure. So where the
        choice loses much, and does so fold after fold, the error is that of its difference from the best.
        """
        mean = np.nan_to_num(self.mean, nan=-np.inf)
        best = int(mean.argmax())
        rounding = 1e-7 * np.abs(self.mean[np.isfinite(mean)]).max(initial=0)
        within = mean >= mean[best] - np.nan_to_num(self.error[best]) - rounding
        first, loss = int(within.argmax()), Estimate(self.by_split[:, [best]] - self.by_split)
        large = max(_LARGE_LOSS * abs(mean[best]), _LARGE_PART * loss.mean[0], rounding)
        if loss.mean[first] > max(2 * loss.error[first], large):
            return int(np.argmax(within & (loss.mean <= loss.error + rounding)))
        return first

    def beats(self, other: "Estimate") -> bool:
        """Return whether its advantage over the other, split by split, is more than two standard errors."""
        advantage = Estimate(self.by_split - other.by_split)
        return bool((advantage.mean > 2 * advantage.error + 1e-12).all())


@frozen(eq=False)
class Study:
    """The outcome of every split that was run."""

    plan: Plan
    outcomes: dict[Split, Outcome]

    @classmethod
    def run(cls, plan: Plan, trial: Trial, threaded: bool = False) -> "Study":
        """Return the study of a plan's outer and inner splits. Each distinct training set is fitted once."""
        tests: dict[Cells, list[Cells]] = defaultdict(list)
        for split in dict.fromkeys([*plan.splits, *(split for splits in plan.inner for split in splits)]):
            tests[split.train].append(split.test)
        results = (in_parallel if threaded else map)(lambda train: trial(train, tests[train]), list(tests))
        outcomes = {
            Split(train, test): outcome
            for found, train in zip(results, tests, strict=True)
            for test, outcome in zip(tests[train], found, strict=True)
        }
        return cls(plan, outcomes)

    def estimate(self, part: str, metric: str, splits: Sequence[Split] | None = None) -> Estimate:
        """Return one metric over the outer splits, or the given ones, as far along as all of them reach."""
        rows = [self.outcomes[split][part][metric] for split in splits or self.plan.splits]
        reach = min(map(len, rows))
        return Estimate(np.array([row[:reach] for row in rows]))

    @property
    def nested_splits(self) -> list[Split]:
        """Return the outer splits that have training rows enough to choose k inside."""
        return [split for split, inner in zip(self.plan.splits, self.plan.inner, strict=True) if inner]

    def inner_choices(self, metric: str, limits: dict[Split, int] | None = None) -> list[int]:
        """Return the position on the curve that each outer split chooses from its own training rows."""
        choices = []
        for split, inner in zip(self.plan.splits, self.plan.inner, strict=True):
            if inner:
                curves = self.estimate("curve", metric, inner).by_split[:, : limits[split] if limits else None]
                choices.append(Estimate(curves).smallest_good_enough())
        return choices

    def nested(self, metric: str, choices: Sequence[int]) -> Estimate:
        """Return the score of each outer split at its own choice of k."""
        curves = [self.outcomes[split]["curve"][metric] for split in self.nested_splits]
        return Estimate(np.array([[curve[min(at, len(curve) - 1)]] for curve, at in zip(curves, choices, strict=True)]))
