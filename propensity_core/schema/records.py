"""Turns flat records, from JSON or from a file, into rows of numbers."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from propensity_core.arrays import Floats
from propensity_core.errors import InputError, describe
from propensity_core.schema.columns import NUMBER_TYPES, Cells
from propensity_core.schema.fields import DateField, Field, Rules, read_column
from propensity_core.schema.layout import Layout, Schema
from propensity_core.schema.rows import Rows
from propensity_core.sources.documents import NOT_AN_OBJECT, UniformRecords, unnest
from propensity_core.sources.table import Batch, Table
from propensity_core.text.dates import check_day
from propensity_core.text.names import Names
from propensity_core.text.notation import Notation
from propensity_core.text.words import ABSENT, read_id, read_id_column

_AS_OF = DateField(name="as_of", optional=True)


def read_record(schema: Schema, record: object, rules: Rules) -> Rows:
    """One record, cell by cell: arrays would cost more than they save."""
    if not isinstance(record, dict):
        return read_records(schema, [record], rules)
    cells: dict[Any, Any] = unnest(record)
    layout = schema.record_layout(tuple(cells), rules)
    rows = Rows(np.empty((len(schema.fields), 1), np.float32), {})
    values: list[float] = []
    sent: Iterable[Any] = map(cells.get, layout.sources)
    for (texts, least, most), cell in zip(schema.plain_cells, sent, strict=True):
        if type(cell) is str and cell in texts:
            values.append(texts[cell])
        elif type(cell) in NUMBER_TYPES and least <= cell <= most:
            values.append(float(cell))
        else:
            values.append(_read_cell(schema.fields[len(values)], cell, rows, rules))
    rows.values[:, 0] = values
    if layout.problems:
        rows.errors[0] = layout.problems + rows.errors.get(0, [])
    for name, source in layout.ids.items():
        rows.ids[name] = read_ids(rows, name, [cells.get(source)])
    if layout.as_of:
        _age_to_snapshots(schema, rows, [cells[layout.as_of]], rules)
    if math.isnan(sum(values)):
        _refuse_mostly_empty(schema, rows)
    return rows


def _read_cell(field: Field, cell: object, rows: Rows, rules: Rules) -> float:
    try:
        value = field.read(cell, rules)
    except ValueError as error:
        rows.refuse(field.name, {0: str(error)})
        return math.nan
    if warning := field.caution(value):
        rows.warn(field.name, {0: warning})
    return value


def read_records(schema: Schema, records: Sequence[object], rules: Rules) -> Rows:
    """A JSON batch, column by column."""
    rows = Rows(np.empty((len(schema.fields), len(records)), np.float32), {})
    layout, column = _as_columns(schema, records, rows, rules)
    _read_fields(schema, rows, layout, column, lambda _: rules)
    for name, source in layout.ids.items():
        rows.ids[name] = read_ids(rows, name, column(source)) if source else [None] * len(rows)
    return rows


def batch_reader(schema: Schema, table: Table, rules: Rules) -> Callable[[Batch], Rows]:
    """Check a file's columns, and return the function that reads each of its batches."""
    rules = replace(rules, carried=(*rules.carried, *sorted(table.kept)))
    layout = schema.file_layout(table.columns, rules, has_header=table.has_header)
    if layout.problems:
        message = f"{table.name} does not fit the model: {describe(layout.problems)}"
        raise InputError(message, layout.problems)
    kinds = {s: field.kind for s, field in zip(layout.sources, schema.fields, strict=True) if s}
    if layout.as_of:
        kinds[layout.as_of] = "date"
    rivals = {} if table.has_header else _rivals(schema, layout, Names(table.columns))
    table.use([*kinds, *filter(None, layout.ids.values()), *chain(*rivals.values())])
    notations = table.notations(
        numbers=[source for source, kind in kinds.items() if kind == "number"],
        dates=[source for source, kind in kinds.items() if kind == "date"],
        given=rules.notation,
    )
    return partial(_read_batch, schema, layout, rivals, notations, rules)


def _rivals(schema: Schema, layout: Layout, names: Names) -> dict[str, list[str]]:
    """For each column that is read, those that hold the same in other records, best first."""
    found = [schema.rivals(names, field) for field in schema.fields]
    found += map(names.candidates, [*schema.id_names.values(), schema.as_of_names])
    sources = [*layout.sources, *layout.ids.values(), layout.as_of]
    return {
        source: [source, *(name for name in others if name != source)]
        for source, others in zip(sources, found, strict=True)
        if source and len(others) > 1
    }


def _read_batch(
    schema: Schema,
    layout: Layout,
    rivals: Mapping[str, list[str]],
    notations: Mapping[str, Notation],
    rules: Rules,
    batch: Batch,
) -> Rows:
    frame = batch.frame
    rows = Rows(np.empty((len(schema.fields), frame.height), np.float32), {})
    rows.refuse("", batch.broken)
    keys_sent = batch.keys or ()
    shapes = {keys: schema.record_layout(keys, rules).problems for keys in set(keys_sent)}
    for row, keys in enumerate(keys_sent if any(shapes.values()) else ()):
        if shapes[keys] and row not in batch.broken:
            rows.errors[row] = list(shapes[keys])

    def column(source: str) -> pl.Series:
        cells = frame[source]
        for rival in rivals.get(source, ())[1:]:
            cells = cells.zip_with(cells.ne_missing(ABSENT), frame[rival])
        return cells

    def rules_for(source: str) -> Rules:
        return replace(rules, notation=notations.get(source, rules.notation))

    _read_fields(schema, rows, layout, column, rules_for)
    for name, source in layout.ids.items():
        no_ids = pl.repeat(None, frame.height, dtype=pl.String, eager=True)
        rows.ids[name] = read_id_column(column(source)) if source else no_ids
    return rows


def read_ids(rows: Rows, name: str, cells: Cells) -> list[str | None]:
    """The cells as ids. A row whose cell cannot be one is refused."""
    ids: list[str | None] = []
    for row, cell in enumerate(cells):
        try:
            ids.append(read_id(cell))
        except ValueError as error:
            ids.append(None)
            rows.refuse(name, {row: str(error)})
    return ids


def _as_columns(
    schema: Schema, records: Sequence[Any], rows: Rows, rules: Rules
) -> tuple[Layout, Callable[[str], Cells]]:
    """Transpose records, refusing those whose keys do not fit."""
    if isinstance(records, UniformRecords) and "properties" not in records.keys:
        layout = schema.record_layout(records.keys, rules)
        if layout.problems:
            rows.errors = {row: list(layout.problems) for row in range(len(records))}
        return layout, records.column
    return _in_one_shape(schema, records, rows, rules)


def _in_one_shape(
    schema: Schema, records: Sequence[Any], rows: Rows, rules: Rules
) -> tuple[Layout, Callable[[str], Cells]]:
    cells: list[Any] = []
    last = None
    for row, record in enumerate(records):
        flat = unnest(record) if isinstance(record, dict) else {}
        if (sent := tuple(flat)) != last:
            last, own = sent, schema.record_layout(sent, rules)
            sources = [*own.sources, *own.ids.values(), own.as_of]
        if not isinstance(record, dict):
            rows.refuse("", {row: NOT_AN_OBJECT})
        elif own.problems:
            rows.errors[row] = list(own.problems)
        cells.extend(map(flat.get, sources))  # type: ignore[arg-type]
    width = len(schema.fields)
    keys = tuple(map(str, range(width + len(schema.ids) + 1)))
    ids: dict[str, str | None] = dict(zip(schema.ids, keys[width:-1], strict=True))
    layout = Layout(list(keys[:width]), ids, keys[-1] if schema.is_dated else None, [])
    return layout, lambda source: cells[int(source) :: len(keys)]


def _read_fields(
    schema: Schema,
    rows: Rows,
    layout: Layout,
    column: Callable[[str], Cells],
    rules_for: Callable[[str], Rules],
) -> None:
    for line, (field, source) in enumerate(zip(schema.fields, layout.sources, strict=True)):
        if source is None:
            rows.values[line] = np.nan
            continue
        rows.values[line], errors, warnings = read_column(field, column(source), rules_for(source))
        rows.refuse(field.name, errors)
        rows.warn(field.name, warnings)
    if layout.as_of:
        _age_to_snapshots(schema, rows, column(layout.as_of), rules_for(layout.as_of))
    _refuse_mostly_empty(schema, rows)


def read_snapshots(cells: Cells, rules: Rules) -> tuple[Floats, dict[int, str]]:
    """The age of each record's own `as_of`, NaN where it has none, and the errors by row."""
    ages, errors, _ = read_column(_AS_OF, cells, rules)
    for age in np.unique(ages[~np.isnan(ages)]).tolist():
        try:
            check_day(rules.day - age)
        except ValueError as error:
            errors |= dict.fromkeys(np.flatnonzero(ages == age).tolist(), str(error))
            ages[ages == age] = np.nan
    return ages, errors


def _age_to_snapshots(schema: Schema, rows: Rows, cells: Cells, rules: Rules) -> None:
    """Re-age the dates of records that carry their own `as_of`."""
    rules = replace(rules, as_of=rules.day)
    ages, errors = read_snapshots(cells, rules)
    rows.refuse("as_of", errors)
    ages = np.nan_to_num(ages)
    rows.days = (rules.day - ages).astype(np.int64)
    names = {schema.fields[line].name for line in schema.date_lines}
    kept = {row: [w for w in old if w["field"] not in names] for row, old in rows.warnings.items()}
    rows.warnings = {row: warnings for row, warnings in kept.items() if warnings}
    for line in schema.date_lines:
        field = schema.fields[line]
        rows.values[line] -= ages
        cautions = enumerate(map(field.caution, rows.values[line].tolist()))
        rows.warn(field.name, {row: caution for row, caution in cautions if caution})


def _refuse_mostly_empty(schema: Schema, rows: Rows) -> None:
    empty = np.isnan(rows.values).sum(axis=0)
    for row in np.flatnonzero(empty > schema.most_empty).tolist():
        if row not in rows.errors:
            share = f"{empty[row]} of its {len(schema.fields)} fields"
            rows.refuse("", {row: f"most of the record is empty ({share})"})
