"""A synthetic log of calls and top-ups. No row describes a real person.

`python -m examples.synthetic_calls` writes its files in this folder again.
"""

from pathlib import Path

import numpy as np
import pandas as pd

START = pd.Timestamp("2024-01-01")

_DAY = 86_400


def call_log(
    count: int, days: int, seed: int = 0, calls_a_day: float = 0.3
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The events and the subscribers of a made-up network.

    Each calls at a pace of their own until they leave. Those who call at night, whose calls are
    short or who prepay leave sooner.
    """
    random = np.random.default_rng(seed)
    nocturnal, prepaid = random.random((2, count)) < [[0.3], [0.5]]
    talkative = random.normal(size=count)
    joined = random.uniform(-0.5 * days, days, count).clip(0)
    stay = 200 * np.exp(0.5 * talkative - 1.2 * nocturnal - 0.8 * prepaid)
    stayed = np.minimum(random.exponential(stay), days - joined)
    pace = random.gamma(2, calls_a_day / 2, count)

    who = np.repeat(np.arange(count), 1 + random.poisson(pace * stayed))
    day = (joined[who] + stayed[who] * random.random(len(who))).astype(int)
    hour = random.normal(np.where(nocturnal[who], 23, 14), 2.5) % 24
    seconds = day * _DAY + (hour * 60).astype(int) * 60
    top_up = random.random(len(who)) < 0.1
    friend = (who * 7 + random.geometric(0.4, len(who))) % (10 * count)
    length = np.exp(random.normal(4.3 + 0.6 * talkative[who], 0.6)).round()
    ids = pd.Index([f"{number:05}" for number in range(1, count + 1)])
    events = pd.DataFrame(
        {
            "user_id": pd.Categorical.from_codes(who, ids),
            "time": START + pd.to_timedelta(seconds, unit="s"),
            "action": pd.Categorical.from_codes(top_up.astype(int), pd.Index(["call", "top-up"])),
            "counterpart": pd.Series(friend, dtype="Int64").mask(top_up),
            "duration": pd.Series(length).astype("Int64").mask(top_up),
            "amount": pd.Series(random.choice([5, 10, 20], len(who)), dtype="Int64").where(top_up),
        }
    )
    users = pd.DataFrame(
        {
            "user_id": ids,
            "plan": np.where(prepaid, "prepaid", "contract"),
            "age": random.integers(18, 80, count),
        }
    )
    return events.sort_values("time", kind="stable", ignore_index=True), users


if __name__ == "__main__":
    log, subscribers = call_log(400, 182, calls_a_day=0.25)
    log.to_csv(Path(__file__).with_name("synthetic_calls.csv"), index=False)
    subscribers.to_csv(Path(__file__).with_name("synthetic_subscribers.csv"), index=False)
