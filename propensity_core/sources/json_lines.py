"""JSON and JSON Lines files."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TextIO

import numpy as np
import polars as pl
from pydantic_core import from_json, to_json

from propensity_core.errors import InputError, LimitError, MalformedError
from propensity_core.settings import MEGABYTE, Settings
from propensity_core.sources.documents import NOT_AN_OBJECT, Expected, split_batch, unnest
from propensity_core.sources.outline import check_nesting
from propensity_core.sources.table import (
    BATCH_CELLS,
    Batch,
    Piece,
    Table,
    check_density,
    check_width,
    ready,
    without_nan,
)
from propensity_core.text.names import name_key
from propensity_core.text.words import ABSENT, as_text

_BATCH_CHARACTERS = 16 * MEGABYTE
_BLANK_LINE = object()


def read_json(reopen: Callable[[], TextIO], name: str, settings: Settings) -> Table:
    """Reads the file twice, since any record may bring a key that the others lack."""
    column_of: dict[str, str] = {}
    by_key: dict[str, str] = {}
    rows = held = 0
    for record, _ in _records(reopen(), name, settings):
        rows += record is not _BLANK_LINE
        if isinstance(record, dict):
            held += len(record)
            if not record.keys() <= column_of.keys():
                for key in [key for key in record if key not in column_of]:
                    known = by_key.setdefault(name_key(key), key)
                    column_of[key] = key if known in record else known
                    if len(column_of) > settings.max_keys:
                        raise LimitError(
                            f"{name} has over {settings.max_keys:,} distinct keys; "
                            "PROPENSITY_MAX_KEYS sets the limit"
                        )
    if not column_of:
        raise InputError(f"{name} holds no records")

    def pieces() -> Iterator[Piece]:
        records = _records(reopen(), name, settings)
        while True:
            wanted = table.wanted()
            check_width(len(wanted), name, settings)
            check_density(rows * len(wanted), held, f"{name}'s records share few keys", settings)
            some, characters = [], 0
            for record, length in records:
                some.append(record)
                characters += length
                if len(some) * len(wanted) >= BATCH_CELLS // 4 or characters > _BATCH_CHARACTERS:
                    break
            if not some:
                return
            # Made here, since Python's objects gain nothing from another thread.
            yield ready(_as_batch(some, list(wanted), column_of))

    table = Table(name, list(dict.fromkeys(column_of.values())), pieces(), has_header=False)
    return table


def _as_batch(lines: list[Any], columns: list[str], column_of: dict[str, str]) -> Batch:
    records = [line for line in lines if line is not _BLANK_LINE]
    blank = np.flatnonzero([line is _BLANK_LINE for line in lines])
    cells: dict[str, list[str | None]] = {column: [ABSENT] * len(records) for column in columns}
    broken = {}
    for row, record in enumerate(records):
        if isinstance(record, dict):
            for key, value in record.items():
                if column := cells.get(column_of[key]):
                    column[row] = value if type(value) is str else _as_cell(value)
        else:
            broken[row] = str(record) if isinstance(record, ValueError) else NOT_AN_OBJECT
    frame = pl.DataFrame([without_nan(pl.Series(name, cells[name], pl.String)) for name in columns])
    shapes = (tuple(record) if isinstance(record, dict) else () for record in records)
    seen: dict[tuple[str, ...], tuple[str, ...]] = {}
    keys = [seen.setdefault(shape, shape) for shape in shapes]
    return Batch(frame, broken, gaps=blank - np.arange(len(blank)), keys=keys)


def _records(text: TextIO, name: str, settings: Settings) -> Iterator[tuple[Any, int]]:
    """Each record, with the length of its text."""
    longest = settings.max_record_mb * MEGABYTE
    lines = iter(partial(text.readline, longest + 1), "")
    first = next(filter(str.strip, lines))
    is_line = len(first) <= longest and first.lstrip().startswith("{")
    record = _line(first, name, settings) if is_line else None
    if isinstance(record, dict) and not isinstance(record.get("records"), list):
        yield record, len(first)
        for line in lines:
            if len(line) > longest:
                raise LimitError(
                    f"{name} has a record of over {settings.max_record_mb} MB; "
                    "PROPENSITY_MAX_RECORD_MB sets the limit"
                )
            yield _BLANK_LINE if line.isspace() else _line(line, name, settings), len(line)
        return
    del record
    try:
        body = (first + text.read(settings.max_json_mb * MEGABYTE + 1)).encode()
        batch = split_batch(body, settings, any_list=True)
        lengths = iter(np.diff(batch.bounds).tolist())
        for records in batch.chunks(Expected()):
            for item in records:
                yield unnest(item) if isinstance(item, dict) else item, next(lengths)
    except MalformedError as error:
        raise MalformedError(f"{name}: {error}") from None


def _line(line: str, name: str, settings: Settings) -> object:
    body = line.encode()
    try:
        check_nesting(body, settings)
    except InputError as error:
        raise LimitError(f"{name}: {error}") from None
    try:
        record = from_json(body)
    except ValueError as error:
        return ValueError(f"is not valid JSON: {error}")
    return unnest(record) if isinstance(record, dict) else record


def _as_cell(value: object) -> str | None:
    if value is None:
        return None
    return to_json(value).decode() if isinstance(value, list | dict) else as_text(value)
