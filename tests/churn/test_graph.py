import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import propensity
from examples.synthetic_network import network_log
from propensity_core.events import partitions
from tests.churn.logs import day, fields_of, record, run_score, train

HORIZON, AS_OF = 14, day(119)
END = pd.Timestamp(day(120))


@pytest.fixture(scope="module")
def calls():
    log = network_log(900, 134, contagion="weak")
    return log.assign(user_id=log.user_id.astype(str), counterpart=log.counterpart.astype(str))


@pytest.fixture(scope="module")
def model(calls, store):
    train(calls, store, "--graph", "--name", "graph", "--as-of", AS_OF, horizon=HORIZON)
    return propensity.load("graph", artifacts=store)


@pytest.fixture(scope="module")
def scores(model, calls):
    return model.predict(calls, as_of=AS_OF).set_index("id")


@pytest.fixture(scope="module")
def records(model, calls, scores):
    """Some customers with their contacts, worked out as the docs say."""
    look_back = model.predictor.preprocessor.rule.look_back
    known = calls.assign(age=(END - pd.Timedelta(seconds=1) - calls.time).dt.days)
    known = known[known.age.between(0, look_back - 1)]
    silence = known.groupby("user_id").age.min()
    ties = pd.concat(
        [
            known.assign(own=known.user_id, id=known.counterpart, incoming=False),
            known.assign(own=known.counterpart, id=known.user_id, incoming=True),
        ]
    )
    silent_share = (ties.id.map(silence) >= HORIZON).groupby(ties.own.to_numpy()).mean()
    ties["incoming_in_horizon"] = ties.incoming & (ties.age < HORIZON)
    table = ties.groupby(["own", "id"])[["incoming", "incoming_in_horizon"]].sum().reset_index("id")
    table = table.assign(days_silent=table.id.map(silence), silent_share=table.id.map(silent_share))
    table = table.dropna().sample(frac=1, random_state=0)
    return [
        record(calls, user, AS_OF)
        | {"contacts": json.loads(table[table.index == user].to_json(orient="records"))}
        for user in scores.index[:60]
    ]


def test_silent_contacts_foretell_churn_among_the_lately_active(scores, calls):
    last = calls[calls.time < END].groupby("user_id").time.max()
    lately = scores.loc[last.index[last > END - pd.Timedelta(days=2)]]
    left = ~lately.index.isin(calls.user_id[calls.time >= END])
    assert roc_auc_score(left, lately.probability) > 0.62


def test_later_calls_the_order_and_the_parts_change_nothing(model, scores, calls, monkeypatch):
    monkeypatch.setattr(partitions, "PART_EVENTS", 5000)
    earlier = calls[calls.time < END].sample(frac=1, random_state=0)
    again = model.predict(earlier, as_of=AS_OF).set_index("id")
    pd.testing.assert_frame_equal(again.loc[scores.index], scores)


def test_a_record_with_its_contacts_gets_the_score_of_the_file(model, scores, records, api):
    columns = ["probability", "return_probability"]
    lines = {"file": ("records.jsonl", "\n".join(map(json.dumps, records)))}
    for results in (
        api.post("/batch/graph", json={"records": records}).json()["results"],
        api.post("/batch/graph", files=lines).json()["results"],
        [api.post("/predict/graph", json=sent).json() for sent in records],
    ):
        found = pd.DataFrame(results)[columns].to_numpy(float)
        np.testing.assert_allclose(found, scores[columns][:60].to_numpy(float), rtol=1e-12)


def test_the_fields_of_a_known_neighbourhood(model):
    def contact(name, incoming, lately, silent, share):
        counts = {"id": name, "incoming": incoming, "incoming_in_horizon": lately}
        return counts | {"days_silent": silent, "silent_share": share}

    events = [{"time": day(118), "counterpart": name} for name in "aaabx"]
    contacts = [contact("a", 1, 1, 0, 0.5), contact("b", 0, 0, 20, 0), contact("c", 4, 0, 40, 0.25)]
    found = fields_of(model, {"as_of": AS_OF, "events": events, "contacts": contacts})
    expected = {
        "incoming_calls": 5,
        "incoming_share": 5 / 10,
        "incoming_share_in_horizon": 1 / 6,
        "mutual_contact_share": 1 / 4,
        "reciprocity": 2 / 10,
        "outsider_share": 1 / 10,
        "silent_contact_share": 5 / 10,
        "newly_silent_share": 1 / 10,
        "silent_share_at_two_steps": (4 * 0.5 + 4 * 0.25) / 9,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        (lambda own: None, "contacts"),
        (lambda own: 7, "contacts"),
        (lambda own: [own, own], "contacts"),
        (lambda own: [own | {"days_silent": -1}], "contacts[0].days_silent"),
        (lambda own: [own | {"id": [1]}], "contacts[0].id"),
        (lambda own: [own | {"incoming": 10**30}], "contacts[0].incoming"),
    ],
)
def test_bad_contacts_fail_their_record_alone(model, api, change, field):
    example = api.get("/models/graph").json()["example"]
    sent = example | {"contacts": change(example["contacts"][0])}
    bad, good = api.post("/batch/graph", json=[sent, example]).json()["results"]
    assert [error["field"] for error in bad["errors"]] == [field]
    assert good["probability"] == api.post("/predict/graph", json=example).json()["probability"]


def test_a_log_of_only_some_users_is_refused(model, calls, store):
    some = calls[calls.user_id.str.endswith("0")]
    assert "the whole log" in run_score(some, store, model="graph", status=1).err


def test_a_log_with_no_network_is_refused(calls, tmp_path):
    for log, why in (
        (calls.drop(columns="counterpart"), "--column counterpart=COL"),
        (calls.assign(counterpart="+" + calls.counterpart), "written alike"),
    ):
        assert why in train(log, tmp_path, "--graph", status=1).err
