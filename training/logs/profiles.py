"""Reads the table of `--users`."""

import numpy as np
import polars as pl

from app.errors import InputError, listed, shown
from app.records.events.keys import MISSING, keys_of
from app.records.events.profiles import Profiles
from app.records.events.roles import usual_names
from app.records.files.table import Table
from app.records.names import Names, name_key
from app.records.notation import Notation
from training.options import TableOptions
from training.tables.columns import read_columns
from training.tables.fitting import revised
from training.tables.vocabulary import VOCABULARIES

_BAD_ROW_SHARE = 0.02
_OUTCOME_STEMS = ("churn", "cancel", "label", "target", "repurchas", "status", "active", "last")


def user_column(table: Table, in_log: str) -> str:
    """The column of a second file that holds the log's users."""
    found = Names(table.columns).first([in_log, *usual_names("user"), "id"])
    if found is None:
        raise InputError(
            f"{table.name} has no column {shown(in_log)}, only {listed(table.columns)}"
        )
    return found


def read_profiles(
    table: Table, user: str, notation: Notation, categories: tuple[str, ...] = ()
) -> tuple[Profiles, dict[str, str], list[str]]:
    """The profiles, the reason for each column left out, and notes.

    `user` is the log's name for the user. Every field is optional, as a user may have no row.
    """
    whole = table.read_all()
    user = user_column(table, user)
    frame = whole.frame.drop(user)
    options = TableOptions(notation=notation, category=categories)
    columns = read_columns(table, frame, VOCABULARIES["repurchase"], options)
    for name, field in list(columns.fields.items()):
        if field.kind == "date":
            columns.leave_out(name, "a date in a profile may lie after the cutoff")
        elif any(stem in name_key(name) for stem in _OUTCOME_STEMS):
            columns.leave_out(name, "it may tell what happened after the cutoff")
        elif np.isnan(columns.values[name]).all():
            columns.leave_out(name, "it is empty")

    notes = [f"in {table.name}, {note}" for note in table.notes]
    for name, errors in (columns.errors | {"": whole.broken}).items():
        if errors:
            row = min(errors)
            what = f"{len(errors):,} row(s) of {table.name} (row {row + 1}, {name} {errors[row]})"
            if len(errors) > max(_BAD_ROW_SHARE * frame.height, 2):
                raise InputError(f"cannot read {what}")
            notes.append(f"took as empty what cannot be read in {what}")

    keys = keys_of(whole.frame[user])
    values = np.array(list(columns.values.values()), np.float32).reshape(-1, len(keys))
    rows = pl.DataFrame({"user": keys} | {str(at): line for at, line in enumerate(values)})
    rows = rows.filter(pl.col("user") != MISSING).unique().sort("user")
    if repeated := rows.height - rows["user"].n_unique():
        raise InputError(f"{table.name} gives {repeated:,} user(s) more than one profile")
    fields = tuple(revised(field, optional=True) for field in columns.fields.values())
    kept = (
        np.array([line.to_numpy() for line in rows[:, 1:]], np.float32).reshape(-1, rows.height)
        if fields
        else values[:, : rows.height]
    )
    return Profiles(fields, rows["user"].to_numpy(), kept), columns.left_out, notes
