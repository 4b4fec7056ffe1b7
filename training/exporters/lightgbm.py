"""LightGBM boosters, fitted on numbers with none missing."""

import lightgbm
import numpy as np

from app.arrays import Array
from app.scoring.trees import Trees
from training.exporters.nodes import Tree, flatten


def export_lightgbm(booster: lightgbm.Booster) -> Trees:
    # The text dump holds full precision, and parses many times faster than the JSON one.
    blocks = booster.model_to_string().partition("end of trees")[0].split("\nTree=")[1:]
    return flatten(map(_tree, blocks), base=np.float64(0))


def _tree(block: str) -> Tree:
    entries = dict(line.split("=", 1) for line in block.splitlines() if "=" in line)
    values = np.array(entries["leaf_value"].split(), float)
    splits = len(values) - 1

    def at_splits(name: str, kind: type) -> Array:
        return np.array(entries[name].split(), kind)

    def with_leaves(numbers: Array) -> Array:
        return np.concatenate([numbers, np.full(len(values), -1)])

    def children(name: str) -> Array:
        # LightGBM writes leaf k as ~k; here the leaves follow the splits.
        child = at_splits(name, int)
        return with_leaves(np.where(child < 0, splits + ~child, child))

    return Tree(
        left=children("left_child"),
        right=children("right_child"),
        feature=with_leaves(at_splits("split_feature", int)),
        threshold=with_leaves(at_splits("threshold", float)),
        value=np.concatenate([np.zeros(splits), values]),
    )
