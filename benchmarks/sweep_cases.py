"""The synthetic tables and logs of the sweep: tiny, usual, ten times usual, and oddly shaped."""

import json
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from examples.synthetic import bank_customers, subscribers
from examples.synthetic_calls import call_log
from examples.synthetic_shop import shopping_log

BATCH = 1000

_USUAL = 20_000
_HEAVY_EVENTS = 100_000
_METHODS = ("auto", "bagging", "mlp", "deep", "ibrf", "logistic", "forest", "lightgbm", "xgboost")


class Case(NamedTuple):
    task: str
    make: Callable[[], pd.DataFrame]
    flags: tuple[object, ...] = ()
    records: Callable[[pd.DataFrame], list[Any]] = lambda table: table[:BATCH].to_dict("records")


def churners(count: int) -> pd.DataFrame:
    return subscribers(count, seed=11).assign(as_of="2024-06-30")


def wide() -> pd.DataFrame:
    random = np.random.default_rng(0)
    numbers = pd.DataFrame(random.normal(size=(_USUAL, 490)).round(3)).add_prefix("measure ")
    return pd.concat([churners(_USUAL), numbers], axis=1)


def many_categories() -> pd.DataFrame:
    table = churners(15 * _USUAL)
    return table.assign(City=[f"City {row % 100_000}" for row in range(len(table))])


def pairs() -> pd.DataFrame:
    table = churners(_USUAL).rename(columns={"Customer ID": "user_id", "Churn": "label"})
    return table.rename(columns={"City": "merchant_id"})


def calls(users: int) -> pd.DataFrame:
    return call_log(users, 365, seed=11)[0]


def shopping(users: int) -> pd.DataFrame:
    return shopping_log(users, seed=11).rename(columns={"customer_id": "user_id"})


def with_heavy_user(log: pd.DataFrame) -> pd.DataFrame:
    heavy = log.sample(_HEAVY_EVENTS, replace=True, random_state=0).assign(user_id="heavy")
    return pd.concat([heavy, log], ignore_index=True)


def histories(log: pd.DataFrame) -> list[dict[str, Any]]:
    """The heavy user's record if there is one, else those of the users last seen."""
    if log["user_id"][0] == "heavy":
        log = log[:_HEAVY_EVENTS]
    records, last_day = [], f"{log['time'].max():%F}"
    for user, own in islice(log[::-1].groupby("user_id", sort=False), 2 * BATCH):
        events = own.drop(columns="user_id").to_json(orient="records", date_format="iso")
        record = {"user_id": user, "as_of": last_day, "events": json.loads(events)}
        if "merchant" not in own:
            records.append(record)
        elif len(bought := own["merchant"][own["action"] == "purchase"]):
            records.append(record | {"merchant_id": bought.iloc[0]})
    return records[:BATCH]


def _logs(task: str, make: Callable[[int], pd.DataFrame], users: int, horizon: int) -> dict:
    makers = {
        "tiny": partial(make, 200),
        "usual": partial(make, users),
        "tenfold": partial(make, 10 * users),
        "heavy-user": lambda: with_heavy_user(make(users)),
    }
    flags = "--events", "--horizon", horizon
    return {
        f"{task}-log-{size}": Case(task, made, flags, histories) for size, made in makers.items()
    }


CASES = {
    **{
        f"bank-{method}": Case("bank", partial(bank_customers, _USUAL, 11), ("--method", method))
        for method in _METHODS
    },
    "churn-tiny": Case("churn", partial(churners, 200)),
    "churn-usual": Case("churn", partial(churners, _USUAL)),
    "churn-tenfold": Case("churn", partial(churners, 10 * _USUAL)),
    "churn-500-columns": Case("churn", wide),
    "churn-100000-categories": Case("churn", many_categories),
    "repurchase-pairs": Case("repurchase", pairs),
    **_logs("churn", calls, 5000, 30),
    **_logs("repurchase", shopping, 5000, 60),
}
