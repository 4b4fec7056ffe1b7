"""XGBoost boosters, fitted on numbers with none missing."""

import json
from typing import Any

import numpy as np
import xgboost

from app.scoring.trees import Trees
from training.exporters.nodes import Tree, flatten


def export_xgboost(booster: xgboost.Booster) -> Trees:
    learner = json.loads(booster.save_raw("json"))["learner"]
    rate = np.float32(learner["learner_model_param"]["base_score"].strip("[]"))
    trees = learner["gradient_booster"]["model"]["trees"]
    return flatten(map(_tree, trees), base=-np.log(np.float32(1) / rate - np.float32(1)))


def _tree(tree: dict[str, Any]) -> Tree:
    conditions = np.array(tree["split_conditions"], np.float32)
    return Tree(
        left=np.array(tree["left_children"]),
        right=np.array(tree["right_children"]),
        feature=np.array(tree["split_indices"]),
        # XGBoost goes left on `<`, which is `<=` the float just below.
        threshold=np.nextafter(conditions, np.float32(-np.inf)),
        value=conditions,
    )
