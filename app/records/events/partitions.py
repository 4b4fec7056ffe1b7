"""Keeps a log on disk, and hands it back in parts that each hold whole users."""

import threading
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from app.arrays import Array, Ints
from app.compiled import kernel
from app.records.events.events import Events
from app.records.events.roles import MEASURED
from app.threads import map_in_order

Result = TypeVar("Result")

PART_EVENTS = 400_000

_BUCKET_BITS = 12
_BUCKETS = 1 << _BUCKET_BITS


class Run(NamedTuple):
    """One batch in the file: a row of whole numbers for each event, ordered by user's bucket."""

    position: int
    dtype: np.dtype[np.signedinteger]
    bounds: Ints


class Partitions:
    def __init__(self, path: Path, roles: list[str]) -> None:
        self._path, self._roles = path, roles
        self._size = 0
        self._lock = threading.Lock()
        self.runs: list[Run] = []
        path.touch()

    def write(self, events: Events) -> Run:
        """Safe on any thread. The caller adds the results to `runs`, in the file's order."""
        columns = [events[r].view(np.int32) if r in MEASURED else events[r] for r in self._roles]
        places, bounds = _places(events["user"])
        rows = np.empty((len(events), len(columns)), np.int32)
        if not all(_scatter(column, places, rows, at) for at, column in enumerate(columns)):
            rows = np.empty(rows.shape, np.int64)
            for at, column in enumerate(columns):
                _scatter(column, places, rows, at)
        with self._lock:
            position = self._size
            self._size += rows.nbytes
        with self._path.open("r+b", buffering=0) as stream:
            stream.seek(position)
            rows.tofile(stream)
        return Run(position, rows.dtype, bounds)

    def __len__(self) -> int:
        return len(self._cuts()) - 1

    def map(self, function: Callable[[Events], Result]) -> Iterator[Result]:
        """Apply a function to each part, on every core. A user's events keep the file's order."""
        cuts = self._cuts()
        spans = pairwise(cuts)
        return map_in_order(lambda span: function(self._read(*span)), spans)

    def _cuts(self) -> list[int]:
        totals = np.sum([run.bounds for run in self.runs], axis=0)
        marks = totals.searchsorted(np.arange(PART_EVENTS, totals[-1], PART_EVENTS))
        inner = marks[totals[marks] < totals[-1]]
        return [0, *np.unique(inner).tolist(), _BUCKETS]

    def _read(self, first: int, last: int) -> Events:
        width = len(self._roles)
        spans = [(int(run.bounds[first]), int(run.bounds[last])) for run in self.runs]
        dtype = np.result_type(*{run.dtype for run in self.runs})
        rows = np.empty((sum(stop - start for start, stop in spans), width), dtype)
        filled = 0
        with self._path.open("rb", buffering=0) as stream:
            for run, (start, stop) in zip(self.runs, spans, strict=True):
                target = rows[filled : filled + stop - start]
                filled += stop - start
                stream.seek(run.position + start * width * run.dtype.itemsize)
                if run.dtype == dtype:
                    stream.readinto(target)
                else:
                    target[:] = np.fromfile(stream, run.dtype, target.size).reshape(target.shape)
        lines = zip(self._roles, _transposed(rows), strict=True)
        return Events({r: c.astype(np.int32).view("f4") if r in MEASURED else c for r, c in lines})


@kernel
def _places(users: Ints) -> tuple[Ints, Ints]:
    """Where each event goes in a stable sort by bucket, and where each bucket starts."""
    places = np.empty(len(users), np.int32)
    bounds = np.zeros(_BUCKETS + 1, np.int32)
    for row in range(len(users)):
        mixed = np.uint64(users[row]) * np.uint64(0xD6E8FEB86659FD93)
        places[row] = mixed >> np.uint64(64 - _BUCKET_BITS)
        bounds[places[row] + 1] += 1
    for bucket in range(_BUCKETS):
        bounds[bucket + 1] += bounds[bucket]
    free = bounds.copy()
    for row in range(len(users)):
        bucket = places[row]
        places[row] = free[bucket]
        free[bucket] += 1
    return places, bounds


@kernel
def _scatter(column: Ints, places: Ints, rows: Array, at: int) -> bool:
    """False if a value does not fit the type of `rows`."""
    fits = True
    for row in range(len(column)):
        rows[places[row], at] = column[row]
        fits &= rows[places[row], at] == column[row]
    return fits


@kernel
def _transposed(rows: Array) -> Ints:
    lines = np.empty((rows.shape[1], rows.shape[0]), np.int64)
    for row in range(rows.shape[0]):
        for at in range(rows.shape[1]):
            lines[at, row] = rows[row, at]
    return lines
