"""Repurchase: a new buyer at a merchant buys there again on a later day."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar, Literal, Self

import numpy as np
import polars as pl
import pyarrow as pa
import pydantic
from pyarrow.parquet import ParquetFile

from propensity_core.arrays import Bools, Ints, Matrix
from propensity_core.errors import InputError
from propensity_core.events.actions import Kind, kind_of
from propensity_core.events.clock import FOREVER
from propensity_core.events.events import Events, LogFormat
from propensity_core.events.history import Examples, Histories, Pairs, Window
from propensity_core.events.keys import MISSING, find, joined
from propensity_core.events.log import EventLog
from propensity_core.labels import LabelRule, Selection
from propensity_core.model.manifest import Outcome
from propensity_core.schema.rows import Rows
from propensity_core.text.dates import day_of

OUTCOME = Outcome(column="repurchased", positive="1", negative="0")
BUYERS = "buyers.parquet"
"""Every pair with a purchase, by `key`: its `first` day, and its `row` of features or -1."""
FEATURES = "features.parquet"
_ROWS_AT_ONCE = 8192


class HeldPairs:
    """The pairs that an artifact knows, so that two ids are enough to score one."""

    def __init__(self, files: Mapping[str, bytes], names: Sequence[str]) -> None:
        buyers = pl.read_parquet(files[BUYERS])
        self._keys, self._first, self._rows = (
            buyers[n].to_numpy() for n in ("key", "first", "row")
        )
        # Polars would copy the whole file for each part that it reads.
        stored = ParquetFile(pa.BufferReader(files[FEATURES]))
        # One row a pair. The last, of nothing, stands for any pair that is not held.
        self.values = np.full((stored.metadata.num_rows + 1, len(names)), np.nan, np.float32)
        start = 0
        for batch in stored.iter_batches(_ROWS_AT_ONCE, columns=list(names)):
            self.values[start : start + len(batch)] = pl.DataFrame(batch).select(names).to_numpy()
            start += len(batch)

    def find(self, keys: Ints) -> tuple[Ints, Ints]:
        """Each pair's row of `values` or -1, and the day of its first purchase or `FOREVER`."""
        places = find(self._keys, keys)
        known = places >= 0
        return np.where(known, self._rows[places], -1), np.where(
            known, self._first[places], FOREVER
        )


class SecondPurchase(LabelRule, frozen=True):
    """One example for each pair of a user and a merchant that they bought from."""

    ids: ClassVar = {"user": "user_id", "merchant": "merchant_id"}
    no_example: ClassVar = "no purchase by this user at this merchant is known"
    return_is_positive: ClassVar = True
    holds_rows: ClassVar = True

    kind: Literal["second_purchase"] = "second_purchase"
    horizon: int | None
    """With a horizon, a pair's cutoff is its first purchase. Without, all its events count."""
    new_from: int
    """A pair whose first purchase is before this day was not taken for new."""
    last_day: int
    """That of the training log."""
    history_days: int
    """How much of a user's past at other merchants is read. 0 if none is."""
    stored: HeldPairs | None = pydantic.Field(None, exclude=True)

    @property
    def question(self) -> str:
        return "buys from this merchant again" + f" within {self.horizon} days" * bool(self.horizon)

    @property
    def reach(self) -> int:
        return 2 * FOREVER

    def loaded(self, files: Mapping[str, bytes], names: Sequence[str]) -> Self:
        return self.model_copy(update={"stored": HeldPairs(files, names)})

    def histories(self, events: Events, log_format: LogFormat) -> Histories:
        if log_format.default == Kind.PURCHASE and "action" in events.columns:
            # A model of orders has never seen a click, and must not count one.
            events = events.take(np.isin(events.kinds(log_format), (Kind.PURCHASE, Kind.RETURN)))
        return Histories(events, log_format)

    def knows(self, action: str, log_format: LogFormat) -> bool:
        of_orders = log_format.default == Kind.PURCHASE
        return kind_of(action) is not None or (not of_orders and super().knows(action, log_format))

    def default_day(self, log_format: LogFormat) -> int:  # noqa: ARG002
        return FOREVER

    def examples(self, histories: Histories, pairs: Pairs) -> Examples:
        """These pairs, each with its cutoff."""
        cutoffs = pairs.first if self.horizon else np.full(len(pairs), FOREVER)
        return Examples(histories, pairs.user, cutoffs.astype(np.int64), pairs)

    def of_records(self, histories: Histories, merchants: Ints, days: Ints) -> Examples:  # noqa: ARG002
        pairs = histories.pairs
        return self.examples(histories, pairs.take(pairs.merchant_key == merchants[pairs.user_key]))

    def scoring_day(self, log: EventLog, as_of: int | None) -> int:
        """The day from which buyers are new: since training, or with a horizon still open."""
        log.end_at(as_of)
        if self.horizon:
            return min(log.last_day - self.horizon + 1, self.last_day + 1)
        if log.format.clock.yearless:
            return min(self.new_from, log.last_day)
        return min(log.last_day - (self.last_day - self.new_from), self.last_day + 1)

    def of_log(self, log: EventLog, histories: Histories, day: int) -> Selection:  # noqa: ARG002
        pairs = histories.pairs
        new = pairs.first >= day
        if self.stored:
            new &= self.stored.find(pairs.key)[1] >= pairs.first
        return Selection(self.examples(histories, pairs.take(new)), len(pairs))

    def of_backtest(self, log: EventLog, histories: Histories, trained_to: int) -> Selection:
        return self.of_log(log, histories, trained_to + 1)

    def conclude(self, log: EventLog, day: int, chosen: int, candidates: int) -> None:
        since = f"first bought on or after {day_of(day)}"
        if not chosen:
            raise InputError(
                "; ".join([f"{log.name} has no new buyer: nobody {since}", *log.notes])
            )
        log.notes.append(f"{chosen:,} of {candidates:,} pairs {since}; the rest are not new")
        if log.last_day - log.first_day < self.history_days:
            log.notes.append(
                f"the model reads {self.history_days} days of history, and this log has fewer"
            )

    def outcomes(self, log: EventLog, examples: Examples) -> pl.Series:
        found = np.full(len(examples), np.nan)
        if self.horizon and examples.pairs is not None:
            again = repurchased(examples.pairs.first, examples.pairs.second, self.horizon)
            found = np.where(log.shows(examples.cutoffs, self.horizon), again, np.nan)
        return pl.Series(OUTCOME.column, found, nan_to_null=True)

    def at(
        self, histories: Histories, users: Ints, merchants: Ints, days: Ints
    ) -> tuple[Ints, Examples]:
        pairs = histories.pairs
        places = find(pairs.key, joined(users, merchants), pairs.key.argsort())
        here = np.flatnonzero(places >= 0)
        here = here[places[here].argsort()]
        examples = self.examples(histories, pairs.take(places[here]))
        return here, replace(examples, cutoffs=days[here]) if self.horizon else examples

    def awaited(self, examples: Examples) -> Window:
        return examples.pair_purchases

    def annotate(self, rows: Rows, examples: Examples, inputs: Matrix) -> None:  # noqa: ARG002
        if self.horizon and examples.pairs is not None:
            rows.settled = examples.pairs.second < FOREVER
            said = "show another purchase on {}; the score is that of the first purchase"
            days = enumerate(examples.pairs.second.tolist())
            rows.warn(
                "events", {row: said.format(day_of(day)) for row, day in days if day < FOREVER}
            )

    def held(self, users: Ints, merchants: Ints, days: Ints) -> tuple[Rows, Ints]:
        assert self.stored is not None
        places, first = self.stored.find(joined(users, merchants))
        rows = Rows(np.ascontiguousarray(self.stored.values[places].T), {})
        cutoffs = first if self.horizon else np.full(len(users), FOREVER)
        rows.days = np.minimum(cutoffs, self.last_day)
        for row in np.flatnonzero((places < 0) | (rows.days > days)).tolist():
            if MISSING in (users[row], merchants[row]):
                rows.refuse(
                    "user_id" if users[row] == MISSING else "merchant_id", {row: "is required"}
                )
                continue
            if first[row] == FOREVER:
                why = self.no_example
            elif places[row] < 0:
                why = f"this pair first bought on {day_of(int(first[row]))}, too early to be held"
            else:
                why = "the model holds this pair as it stood after as_of"
            rows.refuse("events", {row: f"are required, as {why}"})
        return rows, cutoffs

    def holds(self, user: int, merchants: Ints) -> bool:
        keys = joined(np.full(len(merchants), user), merchants)
        return self.stored is not None and bool((self.stored.find(keys)[1] < FOREVER).any())

    def about_events(self) -> str:
        where = "at every merchant" if self.history_days else "at this merchant"
        return f"The buyer's events {where}, unless the model holds the pair."


def repurchased(first: Ints, second: Ints, horizon: int) -> Bools:
    """The label. It holds only where the log runs for a horizon past the first purchase."""
    return second - first <= horizon
