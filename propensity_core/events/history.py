"""Users' events in order, and the windows on them that end at a cutoff.

Features are computed from windows alone, so they cannot see past a cutoff. Every total is a
difference of whole-number sums. It is therefore exact, and the same whatever else is in the batch.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property

import numpy as np

from propensity_core.arrays import Array, Bools, Floats, Ints
from propensity_core.events.actions import Kind
from propensity_core.events.clock import FOREVER
from propensity_core.events.events import Events, LogFormat
from propensity_core.events.keys import MISSING, encode, joined, keys_of, order_by
from propensity_core.kernels import kernel
from propensity_core.text.dates import DAY

THE_SHOP = 0
"""The merchant's key in a log that names none."""
UNIT = 1000
"""Amounts and quantities are summed as whole thousandths."""

_LARGEST = 1e12
_FEW_EVENTS = 2000


@dataclass
class Timeline:
    """Events in runs, such as one for each user. Within a run the times ascend."""

    starts: Ints
    """Where each run begins, and the last one ends."""
    source: Mapping[str, Array]
    rows: Ints
    """The positions in `source` of this timeline's events."""
    _columns: dict[str, Array] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Array:
        if name not in self._columns:
            self._columns[name] = self.source[name].take(self.rows, mode="wrap")
        return self._columns[name]

    def where(self, mask: Bools) -> "Timeline":
        """The same runs, with only the marked events."""
        kept = np.flatnonzero(mask)
        return Timeline(kept.searchsorted(self.starts), self.source, self.rows.take(kept))

    def purchases(self) -> "Timeline":
        """The same runs, with only the purchases."""
        return self.where(self["kind"] == Kind.PURCHASE.value)

    def split(self, name: str, runs: Ints, codes: Ints) -> tuple["Timeline", Ints]:
        """A run for each asked (run, code of `name`), and which is whose. `runs` must ascend."""
        kept, targets, asked = _select(self.starts, self[name], runs, codes)
        order, starts = order_by(targets, len(runs))
        return Timeline(starts, self.source, self.rows.take(kept.take(order))), asked

    def end(self, runs: Ints, days: Ints) -> Ints:
        """The position after each run's last event on or before the day."""
        return _ends(self.starts, self["day"], runs, days.astype(np.int64, copy=False))

    def visits(self, name: str) -> Ints:
        """n at a run's first event on its nth day with that code, and 0 at the others."""
        return _visits(self.starts, self[name], self["day"])

    def firsts(self, name: str) -> Array:
        """True at a run's first event with each code: the same as a visit of 1, but quicker."""
        return _firsts(self.starts, self[name])

    def new_days(self) -> Array:
        """True at a run's first event of each day."""
        return _new_days(self.starts, self["day"])


class Window:
    """For each example, one run of a timeline as far as its cutoff."""

    def __init__(self, line: Timeline, runs: Ints, cutoffs: Ints) -> None:
        self.line, self.runs, self.cutoffs = line, runs, cutoffs
        self.start, self.end = line.starts[runs], line.end(runs, cutoffs)

    def count(self, values: Array | None = None) -> Ints:
        """The number of events, or the sum of their `values`."""
        return self._count(values, self.start, self.end)

    def within(self, last: Ints, days: int, values: Array | None = None) -> Ints:
        """`count` in the `days` that end with the day `last`, which is never after the cutoff."""
        last = last.astype(np.int64, copy=False)
        return self._count(
            values, *_stretches(self.line.starts, self.line["day"], self.runs, last, days)
        )

    def distinct(self, name: str) -> Ints:
        """The number of different values in a coded column."""
        return self.count(self.line.firsts(name))

    def total(self, name: str, last: Ints | None = None, days: int = 1) -> Floats:
        """A total amount or quantity, which is empty if no event gives one."""
        if f"has_{name}" not in self.line.source:
            return np.full(len(self.runs), np.nan)
        values = self.line[f"{name}_units"]
        total = self.count(values) if last is None else self.within(last, days, values)
        return np.where(self.count(self.line[f"has_{name}"]), total / UNIT, np.nan)

    def since_first(self, day: Ints) -> Ints:
        """The days from the first event to `day`. The window must hold one."""
        return day - self.line["day"][self.start]

    def since_last(self) -> Ints:
        """The days from the last event to the cutoff. The window must hold one."""
        return self.cutoffs - self.line["day"][self.end - 1]

    def since_previous(self, day: Ints) -> Floats:
        """The days to `day` from the last event on an earlier day, if there is one."""
        before = self.line.end(self.runs, day - 1)
        return np.where(before > self.start, day - self.line["day"][before - 1], np.nan)

    def spans(self, look_back: int) -> Ints:
        """For kernels, a row each: its first event, its first in the look-back, end and cutoff."""
        recent = self.line.end(self.runs, self.cutoffs - look_back)
        return np.array([self.start, recent, self.end, self.cutoffs]).T.copy()

    def positions(self) -> tuple[Ints, Ints]:
        """The windows' events in sequence: each one's example, and its position in the line."""
        counts = self.count()
        owner = np.repeat(np.arange(len(counts)), counts)
        return owner, np.arange(len(owner)) + (self.end - counts.cumsum())[owner]

    def waits(self, last_day: int) -> tuple[Ints, Bools]:
        """For labels only: the days to the next event or else to `last_day`, and if one came."""
        returned = self.end < self.line.starts[self.runs + 1]
        days = np.full(len(returned), last_day)
        days[returned] = self.line["day"][self.end[returned]]
        return days - self.cutoffs, returned

    @staticmethod
    def _count(values: Array | None, start: Ints, end: Ints) -> Ints:
        return end - start if values is None else between(values, start, end)


@dataclass(frozen=True)
class Pairs:
    """Users with a merchant that they bought from, ordered by user.

    `user` and `merchant` are codes in their `Histories`.
    """

    user: Ints
    merchant: Ints
    user_key: Ints
    merchant_key: Ints
    first: Ints
    second: Ints
    """The first two days with a purchase. With no second, it is `FOREVER`."""
    last: Ints

    def __len__(self) -> int:
        return len(self.user)

    @property
    def key(self) -> Ints:
        """One key for the two ids."""
        return joined(self.user_key, self.merchant_key)

    def take(self, chosen: Array) -> "Pairs":
        """The pairs at these positions, or under this mask."""
        return Pairs(*(getattr(self, slot.name)[chosen] for slot in fields(self)))


class Histories:
    """Whole users' events, with a run for each user."""

    def __init__(self, events: Events, log_format: LogFormat) -> None:
        self._format = log_format
        days = events.days
        columns = {role: events[role] for role in events.columns}
        columns |= {"day": days.astype(np.int32), "kind": events.kinds(log_format)}
        self.keys: dict[str, Ints] = {}
        """By role, the key of each code."""
        for role in ("user", "merchant", "item", "category", "brand"):
            if role in events.columns:
                columns[role], self.keys[role] = encode(events[role])
            else:
                columns[role] = np.zeros(len(events), np.int32)
                self.keys[role] = np.array([THE_SHOP if role == "merchant" else MISSING])
        for role in ("amount", "quantity", "duration"):
            if role in events.columns:
                columns[f"has_{role}"] = known = events.filled(role)
                values = np.where(known, events[role].astype(float), log_format.fills.get(role, 0))
                columns[role] = values.clip(-_LARGEST, _LARGEST)  # No sum can overflow.
                columns[f"{role}_units"] = np.rint(columns[role] * UNIT).astype(np.int64)
            else:
                columns[role] = np.zeros(len(events))
        for role in {"action", "counterpart"} - events.columns.keys():
            columns[role] = np.broadcast_to(MISSING, len(events))

        order = _by_time(events, days)
        by_user, starts = order_by(columns["user"].take(order), len(self.keys["user"]))
        self.events = Timeline(starts, columns, order.take(by_user))

    @cached_property
    def is_activity(self) -> Bools:
        """Which of `events` are signs of staying. The others only inform."""
        events, marks = self.events, np.ones(len(self.events.rows), bool)
        if "returns" in self._format.excluded:
            marks &= (events["kind"] != Kind.RETURN.value) & (events["amount"] >= 0)
        if self._format.activity:
            marks &= np.isin(events["action"], keys_of(list(self._format.activity)))
        return marks

    @cached_property
    def activity(self) -> Timeline:
        """The events that are signs of staying."""
        return self.events if self.is_activity.all() else self.events.where(self.is_activity)

    @cached_property
    def purchases(self) -> Timeline:
        """The events that are purchases."""
        return self.events.purchases()

    @cached_property
    def pair_of_purchase(self) -> Ints:
        """For each purchase, its place in `all_pairs`."""
        return encode(joined(self.purchases["user"], self.purchases["merchant"]))[0]

    @cached_property
    def all_pairs(self) -> Pairs:
        """Every pair with a purchase, including those whose merchant's cell is empty."""
        bought, pair = self.purchases, self.pair_of_purchase
        visits, days = bought.visits("merchant"), bought["day"]
        opening = np.flatnonzero(visits == 1)
        second, last = np.full(len(opening), FOREVER, np.int32), days[opening]
        second[pair[visits == 2]] = days[visits == 2]
        np.maximum.at(last, pair, days)
        user, merchant = bought["user"][opening], bought["merchant"][opening]
        keys = self.keys["user"][user], self.keys["merchant"][merchant]
        return Pairs(user, merchant, *keys, days[opening], second, last)

    @property
    def pairs(self) -> Pairs:
        """Every pair with a purchase and a merchant."""
        return self.all_pairs.take(self.all_pairs.merchant_key != MISSING)


@dataclass
class Examples:
    """Whom to describe, and as of when. A user may come many times, with different cutoffs."""

    histories: Histories
    users: Ints
    """Codes in the histories."""
    cutoffs: Ints
    """The last day that each may see, in days since 1970."""
    pairs: Pairs | None = None
    """Where the question is about a user at one merchant."""

    def __len__(self) -> int:
        return len(self.users)

    def take(self, chosen: Array) -> "Examples":
        """The examples at these positions, or under this mask."""
        pairs = None if self.pairs is None else self.pairs.take(chosen)
        return Examples(self.histories, self.users[chosen], self.cutoffs[chosen], pairs)

    @property
    def user_keys(self) -> Ints:
        """Each example's user."""
        return self.histories.keys["user"][self.users]

    @property
    def merchant_keys(self) -> Ints:
        """Each example's merchant."""
        return np.full(len(self), THE_SHOP) if self.pairs is None else self.pairs.merchant_key

    @property
    def days(self) -> Ints:
        """The day that ages count from: the cutoff or, with none, the pair's last purchase."""
        if self.pairs is None:
            return self.cutoffs
        return np.where(self.cutoffs < FOREVER, self.cutoffs, self.pairs.last)

    @cached_property
    def events(self) -> Window:
        """All of the user's events."""
        return Window(self.histories.events, self.users, self.cutoffs)

    @cached_property
    def activity(self) -> Window:
        """The user's events that are signs of staying."""
        line = self.histories.activity
        return (
            self.events if line is self.histories.events else Window(line, self.users, self.cutoffs)
        )

    @cached_property
    def purchases(self) -> Window:
        """The user's purchases, at every merchant."""
        return Window(self.histories.purchases, self.users, self.cutoffs)

    @cached_property
    def pair_events(self) -> Window:
        """The user's events at the pair's merchant."""
        if self.pairs is None:
            return self.events
        own = self.histories.events.split("merchant", self.users, self.pairs.merchant)
        return Window(*own, self.cutoffs)

    @cached_property
    def pair_purchases(self) -> Window:
        """The user's purchases at the pair's merchant."""
        return Window(self.pair_events.line.purchases(), self.pair_events.runs, self.cutoffs)


def _by_time(events: Events, days: Ints) -> Ints:
    """The counterpart settles ties in time, so that a file's order changes no feature."""
    if len(events) < _FEW_EVENTS:
        return np.lexsort((events["counterpart"], events["time"]))
    digits = [events["time"] - days * DAY, days - days.min()]
    if "counterpart" in events.columns:
        codes, keys = encode(events["counterpart"])
        digits.insert(0, keys.argsort().argsort().take(codes))
    first, *others = [digit for digit in digits[:-1] if digit.any()] + digits[-1:]
    order = order_by(first, int(first.max()) + 1)[0]
    for digit in others:
        order = order.take(order_by(digit.take(order), int(digit.max()) + 1)[0])
    return order


@kernel
def between(values: Array, starts: Ints, ends: Ints) -> Ints:
    """The sum of each stretch, from running sums where the stretches overlap much."""
    sums = np.empty(len(starts), np.int64)
    if (ends - starts).sum() > 4 * len(values):
        totals = _running(values)
        return totals[ends] - totals[starts]
    for at in range(len(starts)):
        total = 0
        for value in values[starts[at] : ends[at]]:
            total += value
        sums[at] = total
    return sums


@kernel
def _running(values: Array) -> Ints:
    sums = np.empty(len(values) + 1, np.int64)
    sums[0] = total = 0
    for row in range(len(values)):
        total += values[row]
        sums[row + 1] = total
    return sums


@kernel
def _ends(starts: Ints, days: Ints, runs: Ints, limits: Ints) -> Ints:
    ends = np.empty(len(runs), np.int64)
    for at in range(len(runs)):
        start, stop = starts[runs[at]], starts[runs[at] + 1]
        ends[at] = start + np.searchsorted(days[start:stop], limits[at], side="right")
    return ends


@kernel
def _stretches(starts: Ints, days: Ints, runs: Ints, lasts: Ints, length: int) -> tuple[Ints, Ints]:
    return _ends(starts, days, runs, lasts - length), _ends(starts, days, runs, lasts)


@kernel
def _new_days(starts: Ints, days: Ints) -> Array:
    new = np.empty(len(days), np.bool_)
    for row in range(1, len(days)):
        new[row] = days[row] != days[row - 1]
    for start in starts:
        if start < len(days):
            new[start] = True
    return new


@kernel
def _firsts(starts: Ints, codes: Ints) -> Array:
    firsts = np.empty(len(codes), np.bool_)
    seen_in = np.full(codes.max() + 1 if len(codes) else 0, -1, np.int32)
    for run in range(len(starts) - 1):
        for row in range(np.uint64(starts[run]), np.uint64(starts[run + 1])):
            code = np.uint32(codes[row])
            firsts[row], seen_in[code] = seen_in[code] != run, run
    return firsts


@kernel
def _visits(starts: Ints, codes: Ints, days: Ints) -> Ints:
    visits = np.empty(len(codes), np.int32)
    last = np.full(codes.max() + 1 if len(codes) else 0, -1, np.int32)
    counts = np.zeros(len(last), np.int32)
    for run in range(len(starts) - 1):
        start = today = starts[run]
        for row in range(start, starts[run + 1]):
            code = codes[row]
            today = today if days[row] == days[today] else row
            new = last[code] < today
            counts[code] = counts[code] * (last[code] >= start) + new
            last[code], visits[row] = row, counts[code] * new
    return visits


@kernel
def _select(starts: Ints, codes: Ints, runs: Ints, wanted: Ints) -> tuple[Ints, Ints, Ints]:
    """The events that someone asked for, the new run of each, and the new run of each asker."""
    kept, targets = np.empty(len(codes) + 1, np.int64), np.empty(len(codes) + 1, np.int32)
    asked = np.empty(len(runs), np.int32)
    asker = np.full(codes.max() + 1 if len(codes) else 0, -1, np.int32)
    count = first = 0
    for at in range(len(runs)):
        if asker[wanted[at]] < first:
            asker[wanted[at]] = at
        asked[at] = asker[wanted[at]]
        if at + 1 == len(runs) or runs[at + 1] != runs[at]:
            for row in range(starts[runs[at]], starts[runs[at] + 1]):
                kept[count], targets[count] = row, asker[codes[row]]
                count += asker[codes[row]] >= first
            first = at + 1
    return kept[:count], targets[:count], asked
