"""Ids are text, and come back exactly as they were sent."""

import polars as pl

from app.errors import shown
from app.records.words import ABSENT, as_text

_EXACT_FLOATS = 2**53


def read_id(cell: object) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell or None
    if type(cell) is int or (type(cell) is float and abs(cell) < _EXACT_FLOATS):
        return as_text(cell)
    raise ValueError(f"{shown(cell)} cannot be an id; send text or a whole number")


def read_id_column(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        # A column of whole numbers with gaps is often stored as floats.
        column = column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String).str.strip_chars().replace(["", ABSENT], None)
