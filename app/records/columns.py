"""Reads a whole column of cells, judging each distinct odd cell once."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from app.arrays import Floats, Ints
from app.records.fields import BaseField, Rules
from app.records.shortcuts import Cells


class Column(NamedTuple):
    values: Floats
    errors: dict[int, str]
    warnings: dict[int, str]


def read_column(field: BaseField, cells: Cells, rules: Rules) -> Column:
    return settle(
        field.read_plain(cells, rules), cells, lambda cell: field.read(cell, rules), field.caution
    )


def settle(
    values: Floats,
    cells: Cells,
    read: Callable[[Any], float],
    caution: Callable[[float], str | None] = lambda _: None,
) -> Column:
    """Fill in the `values` that a shortcut left as NaN, using the full definition `read`."""
    rows = np.isnan(values).nonzero()[0]
    if not len(rows):
        return Column(values, {}, {})
    distinct, which = _distinct(cells, rows)
    settled = np.full(len(distinct), math.nan)
    errors, warnings = {}, {}
    for index, cell in enumerate(distinct):
        try:
            settled[index] = value = read(cell)
        except ValueError as error:
            errors[index] = str(error)
        else:
            if warning := caution(value):
                warnings[index] = warning
    values[rows] = settled[which]
    return Column(values, _by_row(errors, rows, which), _by_row(warnings, rows, which))


def _distinct(cells: Cells, rows: Ints) -> tuple[list[Any], Ints]:
    """The distinct cells at `rows`, and which of them each row holds."""
    if isinstance(cells, pl.Series):
        odd = cells.gather(rows)
        distinct = odd.unique()
        positions = pl.int_range(len(distinct), eager=True)
        return distinct.to_list(), odd.replace_strict(distinct, positions).to_numpy()
    chosen = [cells[row] for row in rows.tolist()]
    # Keyed by repr, because True equals 1 and a list cannot be hashed.
    keys = list(map(repr, chosen))
    by_key = dict(zip(keys, chosen, strict=True))
    position = {key: index for index, key in enumerate(by_key)}
    return list(by_key.values()), np.fromiter(map(position.__getitem__, keys), int, len(keys))


def _by_row(messages: dict[int, str], rows: Ints, which: Ints) -> dict[int, str]:
    if not messages:
        return {}
    hit = np.isin(which, list(messages))
    return dict(zip(rows[hit].tolist(), map(messages.get, which[hit].tolist()), strict=True))  # type: ignore[arg-type]
