"""Converts at once the cells of a column that need no judgement, leaving NaN for the others.

A shortcut only saves time. The tests hold each one to the field's own `read`.
"""

import math
import struct
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from app.arrays import Floats
from app.records.dates import DateOrder, day_number, read_date
from app.records.numbers import DecimalMark

Cells = Sequence[Any] | pl.Series

NUMBER_TYPES = {int, float}

_AMOUNTS = {
    mark: rf"^-?[$€£¥]?(?:[0-9]{{1,15}}|[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}}){{1,4}})"
    rf"(?:[{mark}][0-9]{{1,15}})?(?: ?€)?$"
    for mark, group in ((".", ","), (",", "."))
}
_LOCAL_CLOCK = (
    r"[T ](?:[01]?[0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:\.[0-9]{1,9})?)?(?:Z| [AP]M)?$"
)
_LONGEST_DAY = 20


def plain_numbers(cells: Cells, mark: DecimalMark | None) -> Floats:
    if isinstance(cells, pl.Series):
        return _column_numbers(cells, mark).to_numpy()
    if not set(map(type, cells)) <= NUMBER_TYPES:
        cells = [cell if type(cell) in NUMBER_TYPES else math.nan for cell in cells]
    try:
        return packed(cells, len(cells))
    except (OverflowError, struct.error):
        return np.full(len(cells), np.nan)


def packed(numbers: Iterable[float], count: int) -> Floats:
    """`struct` converts Python's numbers about twice as fast as NumPy does."""
    array = np.empty(count)
    struct.pack_into(f"{count}d", array.data, 0, *numbers)
    return array


def plain_days(cells: Cells, order: DateOrder | None) -> Floats:
    """Days since 1970. Without its time of day, a column has few distinct cells."""
    if not isinstance(cells, pl.Series):
        texts = [cell if type(cell) is str else "" for cell in cells]
        return np.array([_day(t, order) if len(t) < _LONGEST_DAY else math.nan for t in texts])
    days = cells.cast(pl.String).fill_null("").str.replace(_LOCAL_CLOCK, "")
    days = days.set(days.str.contains(r":|^[0-9]{9}") | (days.str.len_bytes() > _LONGEST_DAY), "")
    distinct = days.unique()
    numbers = pl.Series([_day(text, order) for text in distinct], dtype=pl.Float64)
    return days.replace_strict(distinct, numbers).to_numpy()


def _column_numbers(cells: pl.Series, mark: DecimalMark | None) -> pl.Series:
    if cells.dtype != pl.String:
        return cells.cast(pl.Float64)
    dotted = cells.str.replace_many([".", ","], ["?", "."]) if mark == "," else cells
    numbers = dotted.cast(pl.Float64, strict=False)
    if mark is None or numbers.null_count() < len(numbers) / 10:
        return numbers
    bare = cells.str.replace_all(f"[^-0-9{mark}]", "").str.replace(",", ".", literal=True)
    amounts = bare.cast(pl.Float64, strict=False)
    return amounts.zip_with(cells.str.contains(_AMOUNTS[mark]).fill_null(False), numbers)


@lru_cache(maxsize=1 << 16)
def _day(text: str, order: DateOrder | None) -> float:
    try:
        return day_number(read_date(text, order))
    except ValueError:
        return math.nan
