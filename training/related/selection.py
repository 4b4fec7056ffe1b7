"""Keeps the related features that help, judging on rows that validation does not use."""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import blake2b
from typing import get_args

import lightgbm
import numpy as np
from scipy.special import expit, logit
from scipy.stats import rankdata

from propensity_core.arrays import Bools, Floats, Ints, Matrix
from propensity_core.events.related import RelatedEvents
from propensity_core.features.aggregates import Aggregates
from propensity_core.schema.related import Aggregate, RelatedTable, Statistic
from training.dataset import Dataset, Forward
from training.encoding.interactions import PILOT
from training.validation.splits import forward_splits, halves

_MOST_CELLS = 12_000_000
_MOST_KEPT = 40
_DECOYS = 60
_ENOUGH_OF_A_CLASS, _LOWEST_BAR = 500, 0.75
_FEWEST_TO_RULE_OUT, _STANDARD_ERRORS = 100, 3.7
_PERIODS, _PRIOR_ROWS = 10, 50
_ROUNDS = 300
_SEARCH = PILOT | {
    "learning_rate": 0.03,
    "extra_trees": True,
    "feature_fraction": 0.25,
    "bagging_fraction": 0.7,
    "bagging_freq": 1,
    "max_bin": 15,
}
"""Random cuts on few features at a time spread the credit, where greedy trees would chase noise."""


def choosing_split(dataset: Dataset, seed: int) -> Forward:
    """The rows that choose the features, and those that are left to be judged on."""
    if dataset.log and dataset.cutoffs is not None:
        dataset = replace(dataset, times=dataset.cutoffs.astype(float))
    return (forward_splits(dataset) or halves(dataset, seed))[0]


def choose(
    dataset: Dataset, tables: Sequence[RelatedTable], events: Sequence[RelatedEvents], seed: int
) -> list[RelatedTable]:
    """Each table with the features that a quick model finds better than shuffled ones."""
    assert dataset.users is not None
    assert dataset.days is not None
    random, rows = np.random.default_rng(seed), choosing_split(dataset, seed).earlier
    most = _MOST_CELLS // sum(len(table.features) for table in tables)
    rows = np.sort(random.permutation(rows)[:most])
    users, days = dataset.users[rows], dataset.days[rows]
    values = np.vstack(
        [Aggregates(t).compute(own, users, days) for t, own in zip(tables, events, strict=True)]
    )
    names = [name for table in tables for name in table.names]
    lines = _distinct(values, names, {field.name for field in dataset.schema.fields})
    level = _level(dataset.outcomes[rows], days)
    gains, decoys = np.zeros(len(values)), np.zeros(1)
    if lines:
        gains[lines], decoys = _gains(dataset, rows, values[lines], level, random)
    residuals = dataset.outcomes[rows] - expit(level)
    # Few rows can prove little, and a lost feature costs more than a useless one.
    rarer = np.bincount(dataset.outcomes[rows], minlength=2).min()
    bar = np.quantile(decoys, np.clip(rarer / _ENOUGH_OF_A_CLASS, _LOWEST_BAR, 1))
    bar = max(bar, np.sort(np.r_[0, gains])[-_MOST_KEPT - 1 :][0])
    chosen, start = [], 0
    for table in tables:
        own = slice(start, start := start + len(table.features))
        helps = gains[own].max() > decoys.max() or _tells_alone(values[own], residuals)
        # These always stay, as a table's early rows may be too few to show their worth.
        plain = [Aggregate(statistic=s, days=table.look_back) for s in ("count", "since_last")]
        gain = dict(zip(table.features, gains[own], strict=True))
        may_help = helps or rarer < _FEWEST_TO_RULE_OUT
        features = [f for f in table.features if f in plain or (may_help and gain[f] > bar)]
        # A reason speaks of its topic's first feature: the plainest that helps, at its best span.
        order = get_args(Statistic)
        features.sort(key=lambda f: (gain[f] <= bar, order.index(f.statistic), -gain[f]))
        chosen.append(RelatedTable(**table.model_dump() | {"features": features}))
        dataset.notes.append(
            f"kept {len(features)} of the {len(table.features)} features of {table.name}"
            + ", though none is shown to help" * (not helps)
        )
    return chosen


def _level(outcomes: Bools, days: Ints) -> Floats:
    """The log-odds of each row's period. Given these, no feature gains by telling the date."""
    periods = np.quantile(days, np.arange(1, _PERIODS) / _PERIODS).searchsorted(days)
    hits, sizes = np.bincount(periods, outcomes), np.bincount(periods)
    return np.asarray(
        logit((hits + _PRIOR_ROWS * outcomes.mean()) / (sizes + _PRIOR_ROWS))[periods]
    )


def _tells_alone(values: Matrix, residuals: Floats) -> bool:
    """Near twins share their gain in a model, so each may seem useless there."""
    ranks = (rankdata(np.nan_to_num(line)) - (len(line) + 1) / 2 for line in values)
    terms = (line * residuals for line in ranks)
    return any(abs(each.sum()) > _STANDARD_ERRORS * np.linalg.norm(each) for each in terms)


def _distinct(values: Matrix, names: Sequence[str], taken: set[str]) -> list[int]:
    """The lines that vary, and repeat neither the values nor the name of an earlier one."""
    first: dict[bytes, int] = {}
    for line, (name, cells) in enumerate(zip(names, values, strict=True)):
        if name not in taken and np.fmin.reduce(cells) < np.fmax.reduce(cells):
            first.setdefault(blake2b(np.nan_to_num(cells, nan=-np.inf)).digest(), line)
        taken.add(name)
    return list(first.values())


def _gains(
    dataset: Dataset, rows: Ints, values: Matrix, level: Floats, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """What each line adds to the dataset's own fields, and what some useless ones seem to."""
    decoys = values[random.integers(len(values), size=_DECOYS)]
    decoys = random.permuted(decoys, axis=1)
    features = np.vstack([values, decoys, dataset.values[:, rows]]).T
    sample = lightgbm.Dataset(features, dataset.outcomes[rows], init_score=level)
    gains = lightgbm.train(_SEARCH, sample, _ROUNDS).feature_importance("gain")
    return gains[: len(values)], gains[len(values) : len(values) + _DECOYS]
