"""Opens a training log: finds its roles and its clock, and settles which days it covers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from app.errors import InputError, shown
from app.records.dates import day_number, day_of
from app.records.events.clock import Clock
from app.records.events.events import EventFormat
from app.records.events.log import EventLog, read_log
from app.records.events.roles import find_roles
from app.records.files.table import Table
from training.logs.options import LogOptions
from training.progress import Progress

_STRAY_SHARE = 0.005
_STRAY_DAYS = 180


@contextmanager
def open_log(
    table: Table, roles: Sequence[str], options: LogOptions, progress: Progress
) -> Iterator[EventLog]:
    columns = find_roles(table.columns, roles, options.columns)
    time = columns["time"]
    order = table.notations(numbers=[], dates=[time], given=options.notation)[time].dates
    clock = Clock.of(table.head.frame[time], options.timezone, order)
    log_format = EventFormat(columns=columns, clock=clock)
    with read_log(table, log_format, options.notation, progress.advance) as log:
        if options.as_of:
            end_at(log, day_number(options.as_of))
        drop_stray_days(log)
        mapping = ", ".join(f"{role} = {shown(name)}" for role, name in columns.items())
        span = f"from {day_of(log.first_day)} to {day_of(log.last_day)}"
        log.notes.insert(0, f"read {len(log):,} events {span}, with {mapping}")
        if clock.mmdd:
            log.notes.append(f"the times have no year, so they are placed in {clock.year}")
        elif clock.takes == "zoned":
            log.notes.append("days begin at midnight in UTC; --timezone overrules")
        yield log


def end_at(log: EventLog, day: int) -> None:
    if day < log.first_day:
        raise InputError(f"the log starts on {day_of(log.first_day)}, after --as-of {day_of(day)}")
    before = len(log)
    log.last_day = min(log.last_day, day)
    if before > len(log):
        log.notes.append(f"left out {before - len(log):,} event(s) after {day_of(day)}")


def drop_stray_days(log: EventLog) -> None:
    """A few events dated 1970 or 2099 would move the log's ends, and so every label."""
    days = np.array(sorted(day for day in log.day_counts if day <= log.last_day))
    before = len(log)
    shares = np.cumsum([log.day_counts[day] for day in days.tolist()]) / before
    for gap in np.flatnonzero(np.diff(days) > _STRAY_DAYS).tolist():
        if shares[gap] < _STRAY_SHARE:
            log.first_day = int(days[gap + 1])
        elif shares[gap] > 1 - _STRAY_SHARE:
            log.last_day = min(log.last_day, int(days[gap]))
    if before > len(log):
        log.notes.append(f"left out {before - len(log):,} event(s) dated far from all the others")
