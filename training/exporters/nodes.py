"""Lays any library's trees out as the scoring kernel wants them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from app.arrays import Array
from app.scoring.trees import Trees


class Tree(NamedTuple):
    """Arrays by node, with the root first. A row goes left where `value <= threshold`."""

    left: Array
    """Negative at a leaf."""
    right: Array
    feature: Array
    threshold: Array
    value: Array


def flatten(trees: Iterable[Tree], *, base: np.floating, votes: bool = False) -> Trees:
    """The precision of `base` is the precision of the sum."""
    roots, depths = [0], []
    feature, threshold, left, value = [], [], [], []
    for tree in trees:
        levels = [np.zeros(1, int)]
        while len(splits := levels[-1][tree.left[levels[-1]] >= 0]):
            levels.append(np.column_stack([tree.left[splits], tree.right[splits]]).ravel())
        order = np.concatenate(levels)
        leaf = tree.left[order] < 0
        first_child = 2 * np.cumsum(~leaf) - 1
        left.append(roots[-1] + np.where(leaf, np.arange(len(order)), first_child))
        feature.append(np.where(leaf, tree.feature[0].clip(0), tree.feature[order]))
        threshold.append(np.where(leaf, np.inf, tree.threshold[order]))
        value.append(np.where(leaf, tree.value[order], 0))
        roots.append(roots[-1] + len(order))
        depths.append(len(levels) - 1)
    return Trees(
        roots=np.array(roots, np.uint32),
        depths=np.array(depths, np.int32),
        feature=np.concatenate(feature).astype(np.uint32),
        threshold=_rounded_down(np.concatenate(threshold)),
        left=np.concatenate(left).astype(np.uint32),
        value=np.concatenate(value).astype(base.dtype),
        base=np.array(base),
        votes=np.array(votes),
    )


def _rounded_down(thresholds: Array) -> Array:
    """A float32 value is at most a threshold just when it is at most the threshold rounded down."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
