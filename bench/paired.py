"""Resolves a small cost on a noisy machine: many short slices, each beside one without the cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import median


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float  # Half the width of its 95% confidence interval.

    def __str__(self) -> str:
        return f"{self.value:+.1%} ±{100 * self.error:.1f}"

    def plus(self, exact: float) -> "Estimate":
        return Estimate(self.value + exact, self.error)


def estimate(values: Sequence[float]) -> Estimate:
    """Hodges and Lehmann's, with the interval from Wilcoxon's signed ranks. Unlike a mean, it is
    not moved by the few slices that something else disturbed."""
    means = sorted((a + b) / 2 for at, a in enumerate(values) for b in values[at:])
    count = len(values)
    spread = 1.96 * sqrt(count * (count + 1) * (2 * count + 1) / 24)
    outside = max(0, int(len(means) / 2 - spread))
    return Estimate(median(means), (means[-1 - outside] - means[outside]) / 2)
