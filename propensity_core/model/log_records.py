"""Reads the events that a record carries, by the rules of the training log."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, repeat
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pydantic_core import from_json

from propensity_core.arrays import Ints
from propensity_core.errors import MOST_PROBLEMS, InputError, Problem, describe, option
from propensity_core.events.clock import ZoneError
from propensity_core.events.events import Events, read_events
from propensity_core.events.keys import MISSING
from propensity_core.events.roles import match_roles
from propensity_core.labels import LabelRule
from propensity_core.model.log_spec import LogSpec
from propensity_core.model.preprocessor import Result
from propensity_core.schema.columns import Cells
from propensity_core.schema.fields import Rules
from propensity_core.schema.layout import AS_OF_NAMES
from propensity_core.schema.rows import Rows
from propensity_core.sources.documents import UniformRecords, unnest
from propensity_core.sources.table import Batch, Table
from propensity_core.text.dates import DAY
from propensity_core.text.names import KeyCache, Names
from propensity_core.text.words import ABSENT

Scorer = Callable[[Rows, pl.DataFrame], Result]

TO_COUNT = f"to count it all the same, use {option('unknown', 'score')}"

_MANY_CELLS = 2000
_TYPES: dict[frozenset[type], type[pl.DataType]] = {
    frozenset(): pl.String,
    frozenset({str}): pl.String,
    frozenset({int}): pl.Int64,
    frozenset({float}): pl.Float64,
    frozenset({int, float}): pl.Float64,
}

_Layouts = dict[tuple[str, ...], dict[str, str]]
"""By the keys of an event, the key of each role."""


class _History(NamedTuple):
    row: int
    events: Any
    """A list of dicts, or `UniformRecords`."""
    layouts: _Layouts


class RecordReader:
    """Reads the records of one model. Those whose events have the same roles are read at once."""

    def __init__(self, spec: LogSpec, rule: LabelRule, max_events: int) -> None:
        self.spec, self.rule = spec, rule
        self._max_events = max_events
        self._roles = {
            r: n for r, n in (spec.format.columns | spec.format.watched).items() if r != "user"
        }
        self._event_layout = KeyCache(self._find_event_layout)
        self._record_layout = KeyCache(_find_record_layout)

    def read(
        self, records: Sequence[object], merchants: Ints, rules: Rules, sent: Rows
    ) -> tuple[Events, Ints, list[int]]:
        """The events up to each `as_of`, those days, and which records have events.

        An event's user is its record's position. Errors and warnings are added to `sent`.
        """
        untils, ends = np.zeros(len(records), np.int64), dict[str, int]()
        alike: dict[frozenset[str], list[_History]] = {}
        for row, record in enumerate(records):
            if not isinstance(record, dict):
                continue
            cells = unnest(record)
            listed, as_of = (cells.get(key or "") for key in self._record_layout(tuple(cells)))
            try:
                if (text := repr(as_of)) not in ends:
                    ends[text] = self._until(as_of, rules)
                history = self._history(row, listed, merchants[row])
            except InputError as error:
                sent.errors.setdefault(row, []).extend(error.problems)
                continue
            untils[row] = ends[text]
            if history:
                roles = frozenset().union(*history.layouts.values())
                alike.setdefault(roles, []).append(history)
        found = [
            part
            for roles, histories in alike.items()
            for part in self._readable(histories, ["time", *sorted(roles - {"time"})], rules, sent)
        ]
        events = Events.joined([own for own, _ in found])
        if found and "merchant" in self.spec.format.columns:
            usual = merchants[events["user"]]
            events.columns["merchant"] = np.where(
                events.filled("merchant"), events["merchant"], usual
            )
        if found and not (early := events["time"] <= untils[events["user"]]).all():
            events = events.take(early)
        return events, untils // DAY, [row for _, rows in found for row in rows]

    def check_count(self, count: int, name: str = "events") -> None:
        """Refuse a record with too many events."""
        if count > self._max_events:
            limit = f"{self._max_events:,} events; PROPENSITY_MAX_EVENTS sets the limit"
            raise refusal(name, f"holds over {limit}")

    def _until(self, as_of: object, rules: Rules) -> int:
        """The last second that a record's `as_of` covers."""
        if as_of in (None, ""):
            day = self.rule.default_day(self.spec.format) if rules.as_of is None else rules.as_of
            return (day + 1) * DAY - 1
        try:
            return self.spec.format.clock.read_until(as_of, rules.notation.dates)
        except (ValueError, ZoneError) as error:
            raise refusal("as_of", str(error)) from None

    def _history(self, row: int, listed: object, merchant: int) -> _History | None:
        if listed in (None, ""):
            if not self.rule.holds_rows:
                raise refusal("events", "is required: this model reads a customer's history")
            return None
        if merchant == MISSING:
            raise refusal(self.rule.ids["merchant"], "is required")
        if type(listed) is UniformRecords:
            shapes: Iterable[tuple[str, ...]] = [listed.keys]
        elif isinstance(listed, list) and set(map(type, listed)) <= {dict}:
            shapes = map(tuple, listed)
        else:
            raise refusal("events", "must be a list of objects")
        self.check_count(len(listed))
        return _History(row, listed, {keys: self._event_layout(keys) for keys in set(shapes)})

    def _readable(
        self, histories: list[_History], roles: list[str], rules: Rules, sent: Rows
    ) -> Iterator[tuple[Events, list[int]]]:
        """Halves the records until each that cannot be read stands alone, to get its own errors."""
        rows = [history.row for history in histories]
        try:
            events = self._read_events(histories, roles, rules)
        except InputError as error:
            if half := len(histories) // 2:
                yield from self._readable(histories[:half], roles, rules, sent)
                yield from self._readable(histories[half:], roles, rules, sent)
            else:
                sent.errors.setdefault(rows[0], []).extend(error.problems)
            return
        events.columns["user"] = np.repeat(rows, [len(history.events) for history in histories])
        if lacking := [role for role in self.spec.expected if role not in events.columns]:
            message = f"have no {' or '.join(lacking)}, which the training log had"
            sent.warn("events", dict.fromkeys(rows, message))
        yield events, rows

    def _read_events(self, histories: list[_History], roles: list[str], rules: Rules) -> Events:
        cells = dict(zip(roles, map(_packed, _columns(histories, roles)), strict=True))
        log_format = self.spec.format
        try:
            events, errors = read_events(cells, log_format, dict.fromkeys(cells, rules.notation))
        except InputError as error:
            raise refusal("events", str(error)) from None
        problems: list[Problem] = [
            {"field": f"events[{row}].{role}", "message": found[row]}
            for role, found in errors.items()
            for row in sorted(found)[:MOST_PROBLEMS]
        ]
        if problems:
            raise InputError(describe(problems), problems)
        for why in () if rules.score_unknown else log_format.unjudged(events.texts).values():
            raise refusal("events", f"{why}; {TO_COUNT}")
        for role in self.spec.required if len(events) else ():
            if role not in events.columns:
                raise refusal("events", f"has no {role}, which the events had in training")
        return events

    def _find_event_layout(self, keys: tuple[str, ...]) -> dict[str, str]:
        return match_roles(keys, self._roles)


def map_records(
    table: Table, read: Callable[[Sequence[object]], Rows], function: Scorer[Result]
) -> Iterator[Result]:
    """For a table in which each row is a whole record, with any events as JSON in one cell."""
    events = Names(table.columns).first(["events"]) or ""

    def score(batch: Batch) -> Result:
        records = [
            {name: cell for name, cell in row.items() if cell != ABSENT}
            for row in batch.frame.iter_rows(named=True)
        ]
        for record in records:
            with suppress(KeyError, TypeError, ValueError):  # `read` refuses what is not JSON.
                record[events] = from_json(record[events])
        rows = read(records)
        rows.errors |= {row: [{"field": "", "message": why}] for row, why in batch.broken.items()}
        return function(rows, batch.frame)

    return table.map(score)


def refusal(name: str, message: str) -> InputError:
    """The error of one key of a record."""
    return InputError(f"{name}: {message}", [{"field": name, "message": message}])


def _find_record_layout(keys: tuple[str, ...]) -> tuple[str | None, str | None]:
    names = Names(keys)
    return names.first(["events"]), names.first(AS_OF_NAMES)


def _columns(histories: list[_History], roles: list[str]) -> Iterator[list[Any]]:
    """For each role, its cell in every event."""
    parts = [history.events for history in histories]
    layouts = {keys: own for history in histories for keys, own in history.layouts.items()}
    uniform = set(map(type, parts)) == {UniformRecords}
    events: Any = UniformRecords.joined(parts) if uniform else list(chain.from_iterable(parts))
    for role in roles:
        names = {keys: layout.get(role) for keys, layout in layouts.items()}
        usual = next(filter(None, names.values()), None)
        if uniform and usual:
            yield events.column(usual)
        elif all(name == (usual if usual in keys else None) for keys, name in names.items()):
            yield list(map(dict.get, events, repeat(usual)))
        else:
            yield [event.get(names[tuple(event)]) for event in events]


def _packed(cells: list[Any]) -> Cells:
    """Many cells of one type are read faster as a file's column is."""
    if len(cells) < _MANY_CELLS:
        return cells
    # Polars itself refuses anything but text among texts, and would take a boolean for a number.
    types = {str} if type(cells[0]) is str else set(map(type, cells)) - {NoneType}
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        return pl.Series(values=cells, dtype=_TYPES[frozenset(types)])
    return cells
