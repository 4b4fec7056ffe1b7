"""Searches for features that a first, quick model is missing.

Trees split on one field at a time, so they are slow to learn that a sum or a ratio matters, or
that one exact value stands for a day or a shop. A candidate is kept if it explains what the
quick model gets wrong on rows that it was not fitted on.
"""

from typing import NamedTuple

import lightgbm
import numpy as np
from scipy.special import expit, logit

from propensity_core.arrays import Array, Bools, Floats, Ints, Matrix
from propensity_core.kernels import kernel
from propensity_core.model.recipe import Operation
from training.encoding.builder import RecipeBuilder, combined

_MOST_ROWS = 30_000
_FIELDS_TRIED = 24
_MOST_KEPT = 12
_BINS = 32
_LEAST_GAIN = 9.0
"""A chi-square. It lets a little noise in, which costs the members less than a missed feature."""
_OPERATIONS = (Operation.SUM, Operation.DIFFERENCE, Operation.PRODUCT, Operation.RATIO)
PILOT = {
    "objective": "binary",
    "learning_rate": 0.15,
    "num_leaves": 8,
    "max_bin": 31,
    "lambda_l2": 5,
    "feature_fraction": 0.7,
    "num_threads": 1,
    "force_col_wise": True,
    "verbose": -1,
}


class Pilot(NamedTuple):
    expected: Floats
    """Out of fold."""
    importance: dict[int, float]


def fit_pilot(
    builder: RecipeBuilder,
    lines: list[int],
    outcomes: Bools,
    folds: Ints,
    level: Floats | None = None,
) -> Pilot:
    """A quick model, on top of each row's `level` where there is one."""

    def features(rows: Ints) -> Matrix:
        return np.stack([builder.lines[line][rows] for line in lines]).T

    expected, importance = np.empty(len(outcomes)), np.zeros(len(lines))
    if level is None:
        level = np.full(len(outcomes), logit(outcomes.mean().clip(1e-4, 1 - 1e-4)))
    for side in (folds % 2 == 0, folds % 2 == 1):
        rows = np.flatnonzero(~side)
        rows = rows[:: 1 + len(rows) // _MOST_ROWS]
        sample = lightgbm.Dataset(features(rows), outcomes[rows], init_score=level[rows])
        booster = lightgbm.train(PILOT, sample, 50)
        for own in np.array_split(np.flatnonzero(side), 1 + side.sum() // _MOST_ROWS):
            shift = booster.predict(features(own), raw_score=True, num_threads=1)
            expected[own] = expit(level[own] + shift)
        importance += booster.feature_importance("gain")
    return Pilot(expected.clip(1e-4, 1 - 1e-4), dict(zip(lines, importance, strict=True)))


def add_pairs(
    builder: RecipeBuilder, numbers: list[int], outcomes: Bools, pilot: Pilot
) -> list[int]:
    """Add the sums, differences, products and ratios that pay, best first."""
    sample = slice(None, None, 1 + len(outcomes) // _MOST_ROWS)
    expected, outcomes = pilot.expected[sample].copy(), outcomes[sample]
    tried = sorted(numbers, key=lambda line: -pilot.importance[line])[:_FIELDS_TRIED]
    binned: dict[tuple[Operation, int, int], Ints] = {}

    def offer(a: int, others: list[int]) -> None:
        lines = np.stack([builder.lines[line][sample] for line in (a, *others)])
        keys = [(operation, a, b) for b in others for operation in _OPERATIONS]
        binned.update(zip(keys, _binned(combined(lines, _OPERATIONS)), strict=True))

    for place, a in enumerate(tried[:-1]):
        offer(a, tried[place + 1 :])
    added: list[int] = []
    while binned and len(added) < _MOST_KEPT:
        surprise, information = outcomes - expected, expected * (1 - expected)
        gains = {key: _best_split(bins, surprise, information) for key, bins in binned.items()}
        best = max(gains, key=gains.__getitem__)
        if gains[best] < _LEAST_GAIN:
            break
        added.append(builder.add(*best))
        # Credit the new feature with what it explains, so that its near twins are not added too.
        bins = binned.pop(best)
        shifts = np.bincount(bins, surprise) / (np.bincount(bins, information) + 3)
        expected = 1 / (1 + (1 / expected - 1) * np.exp(-np.arcsinh(shifts[bins])))
        if others := [line for line in tried if line not in best[1:]]:
            offer(added[-1], others)
    return added


def _binned(lines: Matrix) -> Array:
    ordered = np.sort(lines[:, :: 1 + lines.shape[1] // 2000], axis=1)
    bins = np.zeros(lines.shape, np.uint8)
    for cut in range(1, _BINS):
        bins += (lines > ordered[:, [cut * ordered.shape[1] // _BINS]]).view(np.uint8)
    return bins


@kernel
def _best_split(bins: Ints, surprise: Floats, information: Floats) -> float:
    sums = np.zeros((_BINS, 2))
    for row in range(len(bins)):
        sums[bins[row], 0] += surprise[row]
        sums[bins[row], 1] += information[row]
    total = whole = below = weight = best = 0.0
    for own in range(_BINS):
        total, whole = total + sums[own, 0], whole + sums[own, 1]
    for own in range(_BINS):
        below, weight = below + sums[own, 0], weight + sums[own, 1]
        best = max(best, below**2 / (weight + 2) + (total - below) ** 2 / (whole - weight + 2))
    return best - total**2 / (whole + 2)
