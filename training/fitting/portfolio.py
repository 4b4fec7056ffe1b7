"""The candidates of the `auto` method, in the order in which they earn their time."""

import numpy as np

from training.dataset import Dataset
from training.fitting.candidates import Candidate

_FEW_CUSTOMERS = 3500


def portfolio(dataset: Dataset) -> list[Candidate]:
    """Chosen by cross-validation on public tables, and at earlier cutoffs of public logs."""
    few = len(np.unique(dataset.groups)) < _FEW_CUSTOMERS
    symmetric = Candidate.of("catboost", rate=0.04, depth=4 if few else 6)
    network = Candidate.of("mlp", rate=0.005, penalty=20, most_rounds=100)
    shallow = Candidate.of("lightgbm-shallow", leaves=4, penalty=3, feature_share=0.3)
    if dataset.times is None:
        # One booster sees nearly every field at each split, and the other a few.
        return [
            Candidate.of("lightgbm", rate=0.025, leaves=24, penalty=1, feature_share=0.9),
            Candidate.of("logistic"),
            Candidate.of("xgboost", rate=0.03, depth=6, leaf_weight=5, feature_share=0.5),
            network,
            symmetric.changed(rate=0.05, penalty=10, feature_share=1, row_share=0.8),
            shallow,
        ]
    # What deep trees find in one period seldom holds in the next.
    trees = Candidate.of(
        "lightgbm", rate=0.02, leaves=12, penalty=3, feature_share=0.5, row_share=0.7
    )
    if dataset.waits is not None:
        # A churn log's fields act smoothly, and a customer comes again at every cutoff.
        trees = trees.changed(
            rate=0.04,
            leaves=8,
            leaf_rows=100,
            penalty=30,
            feature_share=0.3,
            row_share=0.5,
            random_cuts=True,
        )
    return [trees, Candidate.of("logistic"), symmetric, network, Candidate.of("xgboost")]
