"""A synthetic network of friends who call each other. No row describes a real person."""

import numpy as np
import pandas as pd

from examples.synthetic_calls import START

_FRIENDS = np.array([-3, -2, -1, 1, 2, 3])
_PERSUASIVE_DAYS = 60
_CHANCES = {"none": (0.0025, 0), "weak": (0.001, 0.02), "strong": (0.0003, 0.05)}
"""By contagion: the daily chance of leaving, and what it gains if all friends have left lately."""


def network_log(count: int, days: int, *, contagion: str, seed: int = 0) -> pd.DataFrame:
    """Calls among subscribers who stand in a ring, a fifth of them to outsiders.

    With a `contagion` that is weak or strong, and not none, each friend who left lately raises the
    daily chance of leaving. One who has left makes no calls, but is still called.
    """
    random = np.random.default_rng(seed)
    friends = (np.arange(count)[:, None] + _FRIENDS) % count
    left, (alone, pull) = np.full(count, days), _CHANCES[contagion]
    for day in range(days):
        lately = (left < day) & (left >= day - _PERSUASIVE_DAYS)
        chance = alone + pull * lately[friends].mean(axis=1)
        left[(left == days) & (random.random(count) < chance)] = day

    who = np.repeat(np.arange(count), random.poisson(random.gamma(4, 0.1, count) * left))
    called = friends[who, random.integers(len(_FRIENDS), size=len(who))]
    called += count * (random.random(len(who)) < 0.2)
    seconds = (left[who] * random.random(len(who)) * 86_400).astype(int)
    times = START + pd.to_timedelta(seconds, unit="s")
    events = pd.DataFrame({"user_id": who, "time": times, "counterpart": called})
    return events.sort_values("time", kind="stable", ignore_index=True)
