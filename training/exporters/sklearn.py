"""scikit-learn's forests and networks."""

from collections.abc import Sequence

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from app.arrays import Array
from app.scoring.network import ACTIVATIONS, Network
from app.scoring.trees import Trees
from training.exporters.nodes import Tree, flatten


def export_forest(estimators: Sequence[DecisionTreeClassifier]) -> Trees:
    trees = (
        Tree(
            left=tree.children_left,
            right=tree.children_right,
            feature=tree.feature,
            threshold=tree.threshold,
            value=tree.value[:, 0, 1] / len(estimators),
        )
        for tree in (estimator.tree_ for estimator in estimators)
    )
    return flatten(trees, base=np.float64(0), votes=True)


def export_layers(weights: Sequence[Array], biases: Sequence[Array], activation: str) -> Network:
    layers = [np.vstack(layer).ravel() for layer in zip(weights, biases, strict=True)]
    return Network(
        lines=np.arange(len(weights[0]), dtype=np.uint32),
        widths=np.array([len(weights[0]), *map(len, biases)], np.int64),
        weights=np.concatenate(layers).astype(np.float64),
        activation=np.array(ACTIVATIONS.index(activation)),
    )
