"""Divides rows into those to learn from and those to be judged on: in folds, or in time."""

from itertools import pairwise

import numpy as np

from propensity_core.arrays import Bools, Floats, Ints
from propensity_core.errors import shown
from propensity_core.text.dates import day_of
from training.dataset import Dataset, Forward, has_both_classes


def deal_folds(outcomes: Bools, groups: Ints, count: int, seed: int) -> Ints:
    """Each row's fold. Groups stay whole, and the folds get like shares of each class.

    scikit-learn's StratifiedGroupKFold does this too, but takes minutes for 200,000 groups.
    """
    _, which, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    positives = np.bincount(which, outcomes)
    order = np.lexsort((np.random.default_rng(seed).random(len(sizes)), -sizes, -positives))
    # There and back again, so that no fold always gets the largest of a round.
    turn = np.arange(len(sizes)) % (2 * count)
    folds = np.empty(len(sizes), int)
    folds[order] = np.minimum(turn, 2 * count - 1 - turn)
    return folds[which]


def halves(dataset: Dataset, seed: int) -> list[Forward]:
    """For rows with no time: each half to learn from, with the other to be judged on."""
    first = deal_folds(dataset.outcomes, dataset.groups, 2, seed) == 0
    return [Forward(np.flatnonzero(side), np.flatnonzero(~side), "") for side in (first, ~first)]


_LATER_SHARE = 0.25
_LEAST_LATER_SHARE = 0.1
_JUDGED_OF_A_CLASS = 300
"""Enough to know an AUC to about 0.03. More rows would be older, and say less of next month."""
_ORIGINS = 3
_FEW_ROWS = 0.02


def forward_splits(dataset: Dataset) -> list[Forward]:
    """The latest periods, each with all that was known before it. None where there are too few."""
    if dataset.times is None or dataset.forward:
        return [dataset.forward] if dataset.forward else []
    times, outcomes, moments = dataset.times, dataset.outcomes, np.unique(dataset.times)
    rarer = np.sort(times[outcomes == (outcomes.mean() <= 0.5)])
    needed = (times >= rarer[-_JUDGED_OF_A_CLASS:][0]).mean()
    share = np.clip(needed, _LEAST_LATER_SHARE, _LATER_SHARE)
    for origins, judged in ((_ORIGINS, share), (1, _LATER_SHARE), (1, 0.5)):
        starts = np.quantile(
            times, 1 - judged * np.arange(origins, 0, -1) / origins, method="higher"
        )
        if len(np.unique(starts)) < origins <= len(moments) // 2:
            starts = moments[-origins:]
        spans = pairwise([*np.unique(starts), np.inf])
        splits = [_split_at(dataset, times, start, stop) for start, stop in spans]
        parts = (rows for split in splits for rows in (split.earlier, split.later))
        if all(has_both_classes(outcomes[rows], dataset.groups[rows]) for rows in parts):
            return splits
    return []


def period_label(times: Floats, *, in_days: bool, of: str = "rows") -> str:
    """The days that these times span, or else their numbers, which are `of` something."""
    ends = dict.fromkeys([times.min(), times.max()])
    if in_days:
        return " to ".join(dict.fromkeys(str(day_of(end // 1)) for end in ends))
    return f"{of} {' to '.join(f'{end:.10g}' for end in ends)}"


def _split_at(dataset: Dataset, times: Floats, start: float, stop: float) -> Forward:
    """Rows of one moment stay on one side, and in a table no customer is on both."""
    earlier, later = times + dataset.delay <= start, (times >= start) & (times < stop)
    earlier &= ~later
    groups, whose = dataset.groups, ""
    if dataset.log is None and earlier.any():
        judged = np.isin(groups, groups[later])
        if judged[earlier].mean() > _FEW_ROWS:
            # Who is seen again depends on the outcome, so in a panel lots decide who is judged.
            customers, which = np.unique(groups, return_inverse=True)
            judged = (np.random.default_rng(0).random(len(customers)) < 1 / 3)[which]
            whose = " of other customers"
        earlier, later = earlier & ~judged, later & judged
    by = shown(dataset.timed_by) if dataset.timed_by else "row order"
    description = f"forward by {by}: fitted on {earlier.sum():,} earlier rows{whose}"
    return Forward(np.flatnonzero(earlier), np.flatnonzero(later), description)
