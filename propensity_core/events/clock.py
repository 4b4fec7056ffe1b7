"""The times of events, as seconds since 1970 on the model's own wall clock."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import Any, Literal
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pydantic

from propensity_core.arrays import Floats
from propensity_core.errors import InputError, shown
from propensity_core.schema.columns import Cells, Column, settle
from propensity_core.text import dates
from propensity_core.text.dates import DAY, EPOCH, DateOrder
from propensity_core.text.names import name_words
from propensity_core.text.words import ABSENT, NOTHING, as_text

FOREVER = 1 << 20
"""A day after any event."""

_LEAP_YEAR = 2024
_YEARS = (-69 * 365 * DAY, 230 * 365 * DAY)
_SAMPLE = 200
_DAY, _MONTH = r"(?:0[1-9]|[12]\d|3[01])", "(?:0[1-9]|1[0-2])"
_PACKED_DATE = re.compile(rf"(?:{_DAY}{_MONTH}|{_MONTH}{_DAY})(?:19|20)?\d\d|\d\d{_MONTH}{_DAY}")


class ZoneError(InputError):
    """A time with a zone has met times without one. That is never just one bad row."""


class Clock(pydantic.BaseModel, frozen=True):
    """How a log writes its times, and where its days begin."""

    zone: str = "UTC"
    takes: Literal["local", "zoned", "both"] = "local"
    """Times with and without a zone can be compared only if the zone is known."""
    in_utc: bool = False
    """Whether times with no zone are in UTC, as a column named `Created (UTC)` says."""
    yearless: DateOrder | None = None
    """For dates such as `1111` and `6-4`, the order of their two numbers."""
    year: int = _LEAP_YEAR
    """The year that such dates are placed in."""
    elapsed: bool = False
    """Whether a bare number is the seconds since the log's start, which is placed at 1970."""

    @classmethod
    def of(cls, cells: pl.Series, zone: str | None, order: DateOrder | None) -> "Clock":
        """The clock that a log's first cells call for."""
        if zone is not None:
            try:
                ZoneInfo(zone)
            except (KeyError, ValueError, OSError):
                raise InputError(f"{shown(zone)} is not a time zone like Europe/Paris") from None
        texts = _sample(cells)
        if _counts_from_start(texts):
            return cls(elapsed=True)
        numbers = list(filter(None, map(dates.yearless, texts)))
        yearless: DateOrder | None = None
        if len(numbers) > len(texts) / 2:
            days_first, days_second = (sum(pair[at] > 12 for pair in numbers) for at in (0, 1))
            yearless = order or ("day-first" if days_first > days_second else "month-first")
        in_utc = "utc" in name_words(cells.name)
        if zone or in_utc:
            return cls(zone=zone or "UTC", takes="both", in_utc=in_utc, yearless=yearless)
        for text in texts:
            with suppress(ValueError):
                zoned = dates.read_time(text, order).tzinfo and not yearless
                return cls(takes="zoned" if zoned else "local", yearless=yearless)
        return cls(yearless=yearless)

    def read(self, cell: object, order: DateOrder | None) -> float:
        """The definition. A ValueError or a ZoneError says why a cell is refused."""
        text = cell.strip() if type(cell) is str else "" if cell is None else as_text(cell)
        if self.elapsed and dates.is_bare_number(text) and 0 <= float(text) < _YEARS[1]:
            return float(text) // 1
        if self.yearless and dates.yearless(text):
            return (dates.read_yearless(text, self.year, self.yearless) - EPOCH).total_seconds()
        if len(text) < 8 and (text.lower() in NOTHING or text == ABSENT):
            raise ValueError("is empty")
        moment = dates.read_time(text, order)
        if self.takes == ("local" if moment.tzinfo else "zoned"):
            has, others = ("has a", "none") if moment.tzinfo else ("has no", "one")
            raise ZoneError(
                f"{shown(text)} {has} time zone, but the times that the model learns from have "
                f"{others}; write them all alike, or train with `timezone=NAME` to take both"
            )
        if not 1900 < moment.year < 2200:
            raise ValueError(f"{shown(text)} is not a likely time")
        if self.in_utc and not moment.tzinfo:
            moment = moment.replace(tzinfo=UTC)
        if moment.tzinfo:
            moment = moment.astimezone(self._zone).replace(tzinfo=None)
        return (moment - EPOCH).total_seconds() // 1

    def read_column(self, cells: Cells, order: DateOrder | None) -> Column:
        """`read` for a whole column."""
        if isinstance(cells, pl.Series):
            plain = self._read_plain(cells, order)
        else:
            plain = self._read_plain_list(cells, order)
        plain = np.where((plain > _YEARS[0]) & (plain < _YEARS[1]), plain, np.nan)
        return settle(plain, cells, lambda cell: self.read(cell, order))

    def read_until(self, cell: object, order: DateOrder | None) -> int:
        """The last second that an `as_of` covers. A plain date is a whole day on this clock."""
        text = as_text(cell).strip()
        if ":" in text or (text.isdigit() and (self.elapsed or len(text) > 8)):
            return int(self.read(text, order))
        calendar = self.model_copy(update={"takes": "both", "in_utc": False})
        return int(calendar.read(text, order) // DAY + 1) * DAY - 1

    def today(self) -> int:
        """In days since 1970."""
        return (datetime.now(UTC).astimezone(self._zone).replace(tzinfo=None) - EPOCH).days

    @cached_property
    def _zone(self) -> ZoneInfo:
        return ZoneInfo(self.zone)

    def _read_plain(self, cells: pl.Series, order: DateOrder | None) -> Floats:
        """NaN for each cell that `read` must judge."""
        if self.elapsed:
            seconds = cells.cast(pl.Float64, strict=False).floor().to_numpy()
            return np.where(seconds >= 0, seconds, np.nan)
        if self.yearless:
            stamps = cells.cast(pl.Int64, strict=False).fill_null(0).to_numpy()
            return np.asarray(_mmdd_seconds(self.year).take(stamps, mode="clip"))
        moments = dates.plain_times(cells.cast(pl.String), order)
        zoned = moments.dtype != pl.Datetime("ms")
        if self.takes == ("local" if zoned else "zoned"):
            return np.full(len(cells), np.nan)
        if zoned or self.in_utc:
            moments = moments.dt.convert_time_zone(self.zone).dt.replace_time_zone(None)
        return moments.dt.epoch("s").cast(pl.Float64).to_numpy()

    def _read_plain_list(self, cells: Sequence[Any], order: DateOrder | None) -> Floats:
        local = self.takes != "zoned" and not self.yearless and not self.in_utc
        types = set(map(type, cells))
        if self.yearless and types == {int} and 0 <= min(cells) <= max(cells) < 10_000:
            return np.asarray(_mmdd_seconds(self.year).take(cells, mode="clip"))
        if local and not self.elapsed and types == {str}:
            # A time with a zone raises a TypeError.
            with suppress(TypeError, ValueError):
                spans = (dates.read_time(cell, order) - EPOCH for cell in cells)
                return np.floor([span.total_seconds() for span in spans])
        return np.full(len(cells), np.nan)


def holds_dates(cells: pl.Series) -> bool:
    """Whether nearly every cell is a date. A bare number is one only under a name that says so."""
    named = not {"date", "time", "datetime", "timestamp", "at"}.isdisjoint(name_words(cells.name))
    texts = _sample(cells)
    dated = sum(
        bool(dates.date_readings(text) or dates.yearless(text))
        for text in texts
        if named or not dates.is_bare_number(text)
    )
    return dated > 0.9 * len(cells.gather_every(len(cells) // _SAMPLE + 1))


def _counts_from_start(texts: list[str]) -> bool:
    """Numbers that spread from near 0 over days' worth of seconds, as no way to write dates does.

    As milliseconds they would cover a day at most, too little to learn from.
    """
    if not texts or not all(map(dates.is_bare_number, texts)):
        return False
    numbers = np.array(texts, float)
    low, high = np.quantile(numbers, (0.25, 0.75))
    # Dates written as 31122024 spread too.
    dated = sum(bool(_PACKED_DATE.fullmatch("0" * (len(text) % 2) + text)) for text in texts)
    spread = low < 0.75 * high and 3 * DAY < numbers.max() < dates.UNIX_SECONDS[0]
    return bool(spread and dated < 0.9 * len(texts))


@lru_cache(maxsize=8)
def _mmdd_seconds(year: int) -> Floats:
    """By stamp. Both ends are NaN, for the stamps beyond them."""
    seconds = np.full(1233, np.nan)
    for stamp in range(101, 1232):
        with suppress(ValueError):
            seconds[stamp] = (dates.read_yearless(str(stamp), year, None) - EPOCH).total_seconds()
    return seconds


def _sample(cells: pl.Series) -> list[str]:
    spread = cells.gather_every(len(cells) // _SAMPLE + 1).drop_nulls()
    return [text for cell in spread if (text := as_text(cell).strip())]
