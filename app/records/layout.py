"""Which of a record's keys, or a file's columns, feeds which field."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from app.errors import Problem, listed, shown
from app.records.fields import Field, Rules
from app.records.names import Names, nearest

AS_OF_NAMES = ("as_of", "as_of_date", "snapshot_date")


class Layout(NamedTuple):
    sources: list[str | None]
    """For each field, the name that holds it."""
    ids: dict[str, str | None]
    as_of: str | None
    problems: list[Problem]


def is_dated(columns: Sequence[str], rules: Rules) -> bool:
    """Whether a file's day is given, by an option or by a column."""
    return rules.as_of is not None or bool(Names(columns).find(AS_OF_NAMES))


def find_layout(
    sent: Sequence[str],
    fields: Sequence[Field],
    *,
    ids: Mapping[str, Sequence[str]],
    left_out: Sequence[str],
    need_optional: bool,
) -> Layout:
    names = Names(sent)
    known = {field.name for field in fields} | set(left_out)
    # A training file may have held both `Rate` and `Rate %`; then each means only itself.
    matches = [
        [name for name in names.find(field.spellings) if name == field.name or name not in known]
        for field in fields
    ]
    taken = {name for found in matches for name in found}
    spare = [name for name in sent if name not in taken]
    problems: list[Problem] = []
    for field, found in zip(fields, matches, strict=True):
        if len(found) > 1:
            message = f"is given more than once, as {listed(found)}"
            problems.append({"field": field.name, "message": message})
        elif not found and (need_optional or not field.optional):
            close = nearest(field.name, spare) if len(problems) < 10 else None
            hint = f"; the nearest name sent is {shown(close)}" if close else ""
            problems.append({"field": field.name, "message": f"is required{hint}"})
    has_dates = any(field.kind == "date" for field in fields)
    return Layout(
        sources=[found[0] if found else None for found in matches],
        ids={name: names.first(spellings) for name, spellings in ids.items()},
        as_of=names.first(AS_OF_NAMES) if has_dates else None,
        problems=problems,
    )
