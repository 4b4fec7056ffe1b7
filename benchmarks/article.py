"""The baseline for repurchase: 34 counts and rates in plain pandas, and a tuned XGBoost.

`python -m benchmarks.article LOG PAIRS` computes the features of a log in Tmall's format 1.
"""

import sys

import numpy as np
import pandas as pd

XGBOOST = {"eta": 0.1, "gamma": 5, "max_depth": 50, "min_child_weight": 100, "subsample": 0.5}

_TYPES = {"user_id": "int32", "item_id": "int32", "cat_id": "int16", "seller_id": "int16"}
_TYPES |= {"brand_id": "float32", "time_stamp": "int16", "action_type": "int8"}
_ACTIONS = {0: "clicks", 1: "carts", 2: "purchases", 3: "favourites"}
_DISTINCT = {"time_stamp": "active_days", "item_id": "items", "cat_id": "categories"}
_DISTINCT |= {"brand_id": "brands", "merchant_id": "merchants", "user_id": "users"}
_SCOPES = {"user": ["user_id"], "merchant": ["merchant_id"], "pair": ["user_id", "merchant_id"]}


def read_log(path: object) -> pd.DataFrame:
    log = pd.read_csv(path, dtype=_TYPES).rename(columns={"seller_id": "merchant_id"})
    return log.fillna({"brand_id": 0})


def features(log: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """For each pair, under the names that propensity gives them."""
    table = pairs[_SCOPES["pair"]]
    came_back = log[log.action_type == 2].groupby(_SCOPES["pair"]).time_stamp.nunique() > 1
    for scope, keys in _SCOPES.items():
        groups = log.groupby(keys)
        found = groups[[name for name in _DISTINCT if name not in keys]].nunique()
        found = found.rename(columns=_DISTINCT).assign(events=groups.size())
        actions = groups.action_type.value_counts().unstack().reindex(columns=list(_ACTIONS))
        actions = actions.rename(columns=_ACTIONS)
        found = found.join(actions.fillna(0))
        found["purchases_per_click"] = found.purchases / actions.clicks
        if scope != "pair":
            found["repeat_rate"] = came_back.groupby(keys).mean()
        table = table.merge(found.add_prefix(f"{scope}_").reset_index(), on=keys, how="left")
    return table.drop(columns=_SCOPES["pair"])


def features_at_first_purchase(log: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """The same for a log of orders, each as it stood at the end of the pair's day `first`."""
    table = pairs.sort_values("first")
    days = log.drop_duplicates([*_SCOPES["pair"], "time_stamp"]).sort_values("time_stamp")
    visit = days.groupby(_SCOPES["pair"]).cumcount()
    log = log.assign(once=visit == 0, twice=visit == 1).sort_values("time_stamp", kind="stable")
    for scope, keys in _SCOPES.items():
        firsts = {
            shown: ~log.duplicated([*keys, name])
            for name, shown in _DISTINCT.items()
            if name not in keys
        }
        flags = pd.DataFrame(firsts).assign(events=1, purchases=1)
        flags[["once", "twice"]] = log[["once", "twice"]].eq(True)
        totals = flags.groupby([log[key] for key in (*keys, "time_stamp")]).sum()
        totals = totals.groupby(keys).cumsum()
        rate = totals.pop("twice") / totals.pop("once")
        totals = totals if scope == "pair" else totals.assign(repeat_rate=rate)
        totals = totals.add_prefix(f"{scope}_").rename_axis(index={"time_stamp": "first"})
        table = table.join(totals, on=[*keys, "first"])
    return table.drop(columns=pairs.columns).reindex(pairs.index)


def predictions(seen: pd.DataFrame, outcomes: object, unseen: pd.DataFrame) -> np.ndarray:
    from xgboost import XGBClassifier

    model = XGBClassifier(**XGBOOST).fit(seen.fillna(0), outcomes)
    return model.predict_proba(unseen.fillna(0))[:, 1]


if __name__ == "__main__":
    print(features(read_log(sys.argv[1]), pd.read_csv(sys.argv[2])).shape)
