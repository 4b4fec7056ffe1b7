import json
from functools import partial

import pandas as pd
import pytest

import propensity
from tests.churn.logs import DAYS, day, fields_of, record, score

AS_OF = day(DAYS - 10)
CALL = {"time": f"{AS_OF} 12:00", "action": "call", "counterpart": "7", "duration": 60}


def history(*events, **more):
    return {"id": "a", "as_of": AS_OF, "events": list(events)} | more


@pytest.fixture(scope="module")
def fields(trained, store):
    return partial(fields_of, propensity.load("churn", artifacts=store))


def test_a_record_a_batch_and_a_file_agree(api, log, store):
    expected = score(log, store, "--as-of", AS_OF)[:40]
    records = [record(log, user, AS_OF) for user in expected.index]
    batch = api.post("/batch/churn", json={"records": records}).json()["results"]
    singles = [api.post("/predict/churn", json=sent).json() for sent in records]
    file = api.post(f"/batch/churn?as_of={AS_OF}", files={"file": log.to_csv(index=False)})
    lines = "\n".join(map(json.dumps, records))
    in_lines = api.post("/batch/churn", files={"file": ("records.jsonl", lines)}).json()["results"]
    columns = ["probability", "state", "expected_days_to_next_event", "return_probability"]
    columns += ["median_days_to_next_event", "expected_spend", "value_at_risk"]
    assert expected.state.nunique() == 4
    for results in (batch, singles, in_lines, file.json()["results"][:40]):
        found = pd.DataFrame(results).set_index("id")
        pd.testing.assert_frame_equal(found[columns], expected[columns], rtol=1e-12)


def test_the_vector_of_a_known_history(fields):
    def call(ago, time, counterpart, duration):
        when = f"{day(DAYS - 10 - ago)} {time}"
        return CALL | {"time": when, "counterpart": counterpart, "duration": duration}

    top_up = {"time": f"{day(DAYS - 22)} 14:40", "action": "top-up", "amount": 15}
    calls = [(2, "14:30", "b", 10), (2, "14:59", "c", 20), (12, "14:45", "b", 40)]
    found = fields(history(*(call(*c) for c in calls), call(42, "14:30", "d", 80), top_up))
    expected = {
        "days_since_last_event": 2,
        "tenure_days": 43,
        "active_days_in_look_back": 3,
        "events_in_horizon": 4,
        "last_gap_days": 10,
        "longest_gap_days": 30,
        "gap_irregularity": 0.5,
        "active_days_half_life_10d": 0.5**0.2 + 0.5**1.2 + 0.5**4.2,
        "events_10_to_19_days_ago": 2,
        "call_events_10_to_19_days_ago": 1,
        "amount_10_to_19_days_ago": 15,
        "counterparts": 3,
        "counterparts_in_horizon": 2,
        "calls_at_1430": 3,
        "duration_at_1430": 70,
        "duration_at_1500": 0,
        "counterpart_1_duration_at_1430": 50,
        "counterpart_2_duration_at_1430": 20,
        "counterpart_3_calls_at_1430": 0,
        "top_ups": 1,
        "top_up_spend": 15,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_a_time_as_as_of_hides_the_rest_of_its_day(fields):
    later = CALL | {"time": f"{AS_OF} 18:00"}
    assert fields(history(CALL, later))["events_in_horizon"] == 2
    assert fields(history(CALL, later, as_of=f"{AS_OF}T15:00:00"))["events_in_horizon"] == 1


def test_one_event_stands_for_all_before_the_look_back(fields):
    old = [CALL | {"time": f"{year}-01-01 10:00"} for year in (2020, 2021, 2022)]
    assert fields(history(CALL, *old)) == fields(history(CALL, old[-1]))


def test_a_sent_profile_overrules_the_stored_one(fields, network):
    user = network[1].iloc[0]
    assert fields(history(CALL, id=user.user_id))["age"] == user.age
    assert fields(history(CALL, id=user.user_id, age=17))["age"] == 17
    assert fields(history(CALL, id="a stranger"))["age"] is None


@pytest.mark.parametrize("as_of", [day(DAYS + 10), "2100-01-01", None])
def test_someone_silent_for_a_horizon_is_churned_and_unscored(api, as_of):
    answer = api.post("/predict/churn", json=history(CALL, as_of=as_of)).json()
    assert (answer["state"], answer["probability"], answer["decision"]) == ("churned", None, None)


@pytest.mark.parametrize(
    ("sent", "field"),
    [
        ({"id": "a", "tenure": 3}, "events"),
        (history(), "events"),
        (history(events="many"), "events"),
        (history(CALL, as_of="2001-01-01"), "events"),
        (history(CALL, as_of="soon"), "as_of"),
        (history(CALL, as_of=[1]), "as_of"),
        (history(CALL | {"time": "noon"}), "events[0].time"),
        (history(CALL | {"time": f"{AS_OF}T12:00:00+09:00"}), "events"),
        (history(CALL | {"duration": "long"}), "events[0].duration"),
        (history(CALL | {"action": "teleport"}), "action"),
        (history({"time": AS_OF}), "events"),
        (history(CALL, plan="gold"), "plan"),
    ],
)
def test_a_bad_record_is_refused_by_name_and_spoils_no_other(api, sent, field):
    answer = api.post("/predict/churn", json=sent)
    assert answer.status_code == 422
    assert [error["field"] for error in answer.json()["errors"]] == [field]
    batch = api.post("/batch/churn", json={"records": [sent, 7, history(CALL)]}).json()
    alone = api.post("/predict/churn", json=history(CALL)).json()
    assert batch["failed"] == 2
    assert batch["results"][2]["probability"] == alone["probability"]


@pytest.mark.parametrize("odd", [{}, {"duration": True}, {"time": 7}, {"counterpart": [1]}])
def test_a_long_history_is_read_alike_whatever_its_events_keys(api, odd):
    """Like events take a shortcut, as do many. Ties in time fall to the counterpart."""
    events = [
        CALL | {"time": f"{day(DAYS - 10 - n % 7)} 12:00", "counterpart": n % 50, "duration": n / 2}
        for n in range(2500)
    ]
    events[2400] |= odd
    unlike = [events[0] | {"note": "x"}, *events[1:]]
    alike, other = (api.post("/predict/churn", json=history(*e)).json() for e in (events, unlike))
    assert alike.get("errors") == other.get("errors")
    if odd:
        assert [error["field"] for error in alike["errors"]] == [f"events[2400].{next(iter(odd))}"]
    else:
        assert alike == other == api.post("/predict/churn", json=history(*events[::-1])).json()


def test_a_short_history_scores_alike_alone_and_among_many(api):
    calls = [CALL | {"counterpart": str(n % 5), "duration": n} for n in (4, 3, 2, 1, 0, 9, 8)]
    alone = api.post("/predict/churn?reasons=99", json=history(*calls)).json()
    batch = api.post("/batch/churn?reasons=99&carry=events", json=[history(*calls)] * 300).json()
    assert batch["results"][-1]["reasons"] == alone["reasons"]
    assert batch["results"][-1]["carried"] == {"events": str(calls)}


def test_an_enormous_amount_is_scored_with_a_warning(api):
    answer = api.post("/predict/churn", json=history(*[CALL | {"amount": 3e38}] * 3, age=30)).json()
    assert 0 < answer["probability"] < 1
    assert [warning["field"] for warning in answer["warnings"]] == ["amount_in_look_back"]


@pytest.mark.parametrize("model", ["churn", "plain"])
def test_the_documented_example_is_scored(api, model):
    example = api.get(f"/models/{model}").json()["example"]
    answer = api.post(f"/predict/{model}", json=example).json()
    assert answer["state"] == "active"
    assert 0 < answer["probability"] < 1
