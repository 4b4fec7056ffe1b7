"""The candidates of the `auto` method, in the order in which they earn their time.

They were chosen by cross-validation on public tables, and at earlier cutoffs of public logs.
"""

import numpy as np

from training.dataset import Dataset
from training.fitting.candidates import Candidate

_FEW_CUSTOMERS = 3500
_MOST_FIELDS_TRIED = 80
"""At a split. More only cost time."""

_LOGISTIC = Candidate.of("logistic")
_NETWORK = Candidate.of("mlp", rate=0.005, penalty=20, most_rounds=100)


def portfolio(dataset: Dataset) -> list[Candidate]:
    """Rows with a time get restrained trees, as what deep ones find seldom holds a month later."""
    depth = 4 if len(np.unique(dataset.groups)) < _FEW_CUSTOMERS else 6
    most = min(_MOST_FIELDS_TRIED / len(dataset.values), 1)
    if dataset.times is None:
        # One booster sees nearly every field at each split, and the other half of them.
        return [
            Candidate.of("lightgbm", rate=0.025, leaves=24, penalty=1, feature_share=0.9 * most),
            _LOGISTIC,
            Candidate.of("xgboost", rate=0.03, depth=6, leaf_weight=5, feature_share=0.5),
            _NETWORK,
            Candidate.of(
                "catboost", rate=0.05, depth=depth, penalty=10, feature_share=most, row_share=0.8
            ),
            Candidate.of("lightgbm-shallow", leaves=4, penalty=3, feature_share=0.3),
        ]
    trees = Candidate.of(
        "lightgbm", rate=0.02, leaves=12, penalty=3, feature_share=0.5, row_share=0.7
    )
    if dataset.waits is not None:
        # A churn log's fields act smoothly, and a customer comes again at every cutoff.
        smooth = {"random_cuts": True, "leaves": 8, "leaf_rows": 100, "penalty": 30}
        trees = trees.changed(
            rate=0.04, most_rounds=300, feature_share=0.3, row_share=0.5, **smooth
        )
    symmetric = Candidate.of("catboost", rate=0.04, depth=depth, feature_share=0.6 * most)
    return [trees, _LOGISTIC, symmetric, _NETWORK, Candidate.of("xgboost")]
