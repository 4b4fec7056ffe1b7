"""Counts each merchant's distinct days, items, categories and brands, which no part can alone."""

from typing import NamedTuple

import numpy as np
import polars as pl

from app.arrays import Ints
from app.compiled import kernel
from app.features.repurchase.histories import Histories
from app.records.events.coding import Coder, joined

_DISTINCT = {"active_days": "day", "items": "item", "categories": "category", "brands": "brand"}
_SIEVE_BITS = {"day": 22, "item": 22, "category": 19, "brand": 17}


class Sightings(NamedTuple):
    keys: Ints
    """Of a thing at a merchant."""
    merchants: Ints
    periods: Ints


class Sieve:
    """Holds back most sightings that have been passed on before. It may forget, but never errs.

    Threads share it without a lock: whichever marks a sighting also passes it on.
    """

    def __init__(self) -> None:
        self._marks = {role: np.zeros(1 << bits, np.int64) for role, bits in _SIEVE_BITS.items()}

    def sift(self, histories: Histories, periods: Ints) -> dict[str, Sightings]:
        events, keys = histories.events, histories.keys
        merchants = keys["merchant"].take(events["merchant"])
        sightings = {}
        for name, role in _DISTINCT.items():
            things = events[role] if role == "day" else keys[role].take(events[role], mode="wrap")
            pairs = joined(merchants, things)
            rows = _unmarked(pairs, periods, self._marks[role])
            sightings[name] = Sightings(pairs.take(rows), merchants.take(rows), periods.take(rows))
        return sightings


class Firsts:
    """The earliest period in which each thing was seen at each merchant."""

    def __init__(self) -> None:
        self._coder = Coder()
        self._merchants = np.empty(0, np.int64)
        self._periods = np.empty(0, np.int32)

    def add(self, sightings: Sightings) -> None:
        codes = self._coder.encode(sightings.keys)
        if (lacking := self._coder.count - len(self._periods)) > 0:
            room = np.full(lacking + self._coder.count // 2, np.iinfo(np.int32).max, np.int32)
            self._merchants = np.concatenate([self._merchants, room])
            self._periods = np.concatenate([self._periods, room])
        _keep_earliest(codes, *sightings[1:], self._merchants, self._periods)

    def frame(self, name: str) -> pl.DataFrame:
        count = self._coder.count
        firsts = pl.DataFrame({"key": self._merchants[:count], "period": self._periods[:count]})
        counts = firsts.group_by("key", pl.col("period").cast(pl.Int64)).len(name)
        return counts.cast({name: pl.Float64})


@kernel
def _unmarked(keys: Ints, periods: Ints, marks: Ints) -> Ints:
    rows, count = np.empty(len(keys) + 1, np.int64), 0
    for row in range(len(keys)):
        mark = keys[row] + (np.int64(periods[row]) << 40)
        slot = (mark ^ (mark >> 40)) & (len(marks) - 1)
        rows[count] = row
        count += marks[slot] != mark
        marks[slot] = mark
    return rows[:count]


@kernel
def _keep_earliest(codes: Ints, merchants: Ints, periods: Ints, owners: Ints, firsts: Ints) -> None:
    for row in range(len(codes)):
        if periods[row] < firsts[codes[row]]:
            owners[codes[row]], firsts[codes[row]] = merchants[row], periods[row]
