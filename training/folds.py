"""Deals rows into folds."""

import numpy as np

from app.arrays import Bools, Ints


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
