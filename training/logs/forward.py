"""Splits rows by their cutoffs, so that a model is judged on a time that it has not seen."""

import numpy as np

from app.arrays import Bools, Ints
from app.records.dates import day_of
from training.dataset import FEWEST_OF_A_CLASS, Forward

_LATER_SHARES = (0.25, 0.15, 0.08)
_LEAST_EARLIER_SHARE = 0.2


def split_by_cutoff(cutoffs: Ints, outcomes: Bools, horizon: int) -> Forward | None:
    """Every label learnt from is settled by the first cutoff judged. None if the log is short."""
    for share in _LATER_SHARES:
        first = int(np.quantile(cutoffs, 1 - share, method="higher"))
        earlier, later = (
            np.flatnonzero(cutoffs + horizon <= first),
            np.flatnonzero(cutoffs >= first),
        )
        counts = [np.bincount(outcomes[rows], minlength=2).min() for rows in (earlier, later)]
        if min(counts) >= 2 * FEWEST_OF_A_CLASS and len(earlier) >= _LEAST_EARLIER_SHARE * len(
            cutoffs
        ):
            fitted = f"fitted on {len(earlier):,} rows whose outcomes were known by then"
            return Forward(earlier, later, f"forward in time from {day_of(first)}: {fitted}")
    return None
