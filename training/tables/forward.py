"""Orders a table in time, for validation on its latest rows."""

import numpy as np

from app.arrays import Array, Ints
from app.errors import InputError
from training.dataset import Forward

_LATER_SHARE = 0.25
_BLOCKS = 30


def split_forward(times: Array, groups: Ints, by: str) -> Forward:
    """Rows of one moment stay on one side, and no customer is on both."""
    first_later = np.quantile(times, 1 - _LATER_SHARE, method="higher")
    later = times >= first_later if first_later > times.min() else times > first_later
    if not later.any():
        raise InputError(f"cannot validate forward by {by}: every row has the same time")
    earlier = ~later & ~np.isin(groups, groups[later])
    description = f"forward by {by}: fitted on {earlier.sum():,} earlier rows"
    return Forward(np.flatnonzero(earlier), np.flatnonzero(later), description)


def time_blocks(times: Array, groups: Ints) -> Ints:
    """Groups that cover stretches of time, so that tuning rewards what carries between them."""
    cuts = np.quantile(times, np.arange(1, _BLOCKS) / _BLOCKS)
    blocks = np.searchsorted(cuts, times)
    if len(np.unique(blocks)) < _BLOCKS // 2:
        return groups
    _, first, which = np.unique(groups, return_index=True, return_inverse=True)
    return np.asarray(blocks[first][which])
