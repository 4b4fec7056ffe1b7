from itertools import product
from math import comb

import numpy as np
import pandas as pd
import pytest

from examples.synthetic import bank_customers, subscribers
from tests.support import scores_of, serving


def test_reasons_add_up_and_repeat(server):
    records = bank_customers(30, seed=8).to_dict("records")
    batch = server.post("/batch/bank?reasons=99", json={"records": records}).json()["results"]
    for record, result in zip(records, batch, strict=True):
        effects = [reason["effect"] for reason in result["reasons"]]
        assert sum(effects) == pytest.approx(result["probability"] - result["base_probability"])
        assert all(reason["value"] == record[reason["field"]] for reason in result["reasons"])
        alone = server.post("/predict/bank?reasons=3", json=record).json()
        assert alone["reasons"] == result["reasons"][:3]


@pytest.mark.parametrize("day", ["2023-02-13", "9999-12-31"])
def test_a_date_is_given_back_as_it_was_sent(server, churn_record, day):
    record = churn_record | {"Signup Date": day}
    alone = server.post("/predict/churn?reasons=99", json=record).json()
    best = server.post("/batch/churn?reasons=99&top=1", json={"records": [record]}).json()
    for result in (alone, *best["results"]):
        assert {r["field"]: r["value"] for r in result["reasons"]}["Signup Date"] == day


def test_the_top_reason_is_that_of_exact_shapley_values(train, tmp_path):
    names = ["Age", "Autopay", "Monthly Fee", "Support Calls", "Satisfaction", "Plan", "Area Code"]
    train("churn", subscribers(1500)[[*names, "Churn"]], "--method", "lightgbm")
    store, customers = tmp_path / "store", subscribers(30, seed=1)[names]
    with serving(store) as server:
        typical = server.get("/models/churn").json()["example"]
    sampled = scores_of(store, "churn", customers, "--reasons", 1)["reason_1_field"]

    # Score every mixture of each customer with the typical one.
    own = np.array(list(product([False, True], repeat=len(names))))
    mixtures = customers.loc[customers.index.repeat(len(own))].astype(object)
    mixtures = mixtures.where(np.tile(own, (len(customers), 1)), pd.Series(typical), axis=1)
    worth = scores_of(store, "churn", mixtures)["probability"].to_numpy().reshape(-1, len(own))
    others = own.sum(axis=1, keepdims=True) - own
    weights = np.where(own, 1, -1) / np.vectorize(comb)(len(names) - 1, others) / len(names)
    exact = np.array(names)[np.abs(worth @ weights).argmax(axis=1)]
    assert (sampled == exact).mean() >= 0.9
