"""Orders a table in time, for validation on its latest rows."""

import numpy as np

from app.arrays import Array, Ints
from app.errors import InputError
from training.dataset import Forward

_LATER_SHARE = 0.25
_BLOCKS = 30
_FEW_ROWS = 0.02


def split_forward(times: Array, groups: Ints, by: str) -> Forward:
    """Rows of one moment stay on one side, and no customer is on both."""
    first_later = np.quantile(times, 1 - _LATER_SHARE, method="higher")
    later = times >= first_later if first_later > times.min() else times > first_later
    if not later.any():
        raise InputError(f"cannot validate forward by {by}: every row has the same time")
    judged, whose = np.isin(groups, groups[later]), ""
    if judged[~later].mean() > _FEW_ROWS:
        # Who is seen again depends on the outcome, so in a panel lots decide who is judged.
        customers, which = np.unique(groups, return_inverse=True)
        judged = (np.random.default_rng(0).random(len(customers)) < 1 / 3)[which]
        whose = " of other customers"
    earlier, later = ~later & ~judged, later & judged
    description = f"forward by {by}: fitted on {earlier.sum():,} earlier rows{whose}"
    return Forward(np.flatnonzero(earlier), np.flatnonzero(later), description)


def time_blocks(times: Array, groups: Ints) -> Ints:
    """Groups that cover stretches of time, so that tuning rewards what carries between them."""
    cuts = np.quantile(times, np.arange(1, _BLOCKS) / _BLOCKS)
    _, first, which = np.unique(groups, return_index=True, return_inverse=True)
    blocks = np.asarray(np.searchsorted(cuts, times)[first][which])
    return blocks if np.bincount(blocks).max() <= 3 * len(blocks) / _BLOCKS else groups
