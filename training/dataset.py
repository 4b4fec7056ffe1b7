"""What every task hands to the one trainer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from propensity_core.arrays import Array, Bools, Floats, Ints, Matrix
from propensity_core.errors import InputError
from propensity_core.model.blend import Blend
from propensity_core.model.manifest import Log, Outcome, Treatment
from propensity_core.returns import ReturnMetrics
from propensity_core.schema.fields import Field
from propensity_core.schema.layout import Schema

FEWEST_OF_A_CLASS = 10
_BY_ROW = (
    "outcomes",
    "groups",
    "times",
    "cutoffs",
    "users",
    "merchants",
    "days",
    "level",
    "weights",
    "treated",
    "waits",
)
_LIKELY_DAYS = (3_000, 80_000)

PointTable = Mapping[str, Mapping[str, float]]
"""A score from domain knowledge: the points for each value of each field, to be added up."""


@dataclass(frozen=True)
class Forward:
    """Rows to learn from, and later rows to be judged on."""

    earlier: Ints
    later: Ints
    description: str


class Waits(NamedTuple):
    """How long each row's customer was silent after its cutoff, in days."""

    days: Floats
    came: Bools
    """Whether an event came on the last of them. Otherwise the wait is censored."""
    horizon: int


class Audited(NamedTuple):
    """A column that sorts customers into groups, as a field reads it."""

    field: Field
    values: Array


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    values: Matrix
    outcomes: Bools
    outcome: Outcome
    groups: Ints
    """Rows with the same number, such as those of one customer, always share a fold."""
    forward: Forward | None = None
    times: Floats | None = None
    """When each row was observed, in days since 1970 or else by its position."""
    timed_by: str | None = None
    """The column that gave the times. None if they are positions."""
    log: Log | None = None
    cutoffs: Ints | None = None
    """For a log: each row's cutoff in days since 1970, by which the figures are broken down."""
    users: Ints | None = None
    merchants: Ints | None = None
    """Where rows have ids: the keys of each row's customer and, in a log, of its merchant."""
    days: Ints | None = None
    """The day that each row's fields stand as of, where it is known."""
    waits: Floats | None = None
    """For a churn log, a pair a row: the days to the next event (or inf), and the days watched."""
    judge_returns: Callable[[Ints, Floats, Blend | None], ReturnMetrics] | None = None
    """For a churn log: the figures of its forecast, given later rows, their scores and model."""
    steps: tuple[int, ...] = ()
    """The lines that spell a sequence, which only a recurrent member reads."""
    treatment: Treatment | None = None
    treated: Bools | None = None
    """In a test of an offer: who got it. The others are the control group."""
    audited: tuple[Audited, ...] = ()
    """The columns whose groups are compared. For a log, they are found among the fields."""
    level: Floats | None = None
    """Where the outcome's rate moves over time: its log-odds at each row's time."""
    weights: Floats | None = None
    baseline: str | None = None
    """The field that a simple rule would rank by. Default: the best one."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    """What the intake needs at scoring, stored in the artifact by name."""
    point_tables: tuple[PointTable, ...] = ()
    left_out: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What was decided about the input, for the user to check."""

    def __len__(self) -> int:
        return len(self.outcomes)

    @property
    def row_weights(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def delay(self) -> int:
        """The days from a row's time until its outcome is known."""
        contracts = self.schema.contracts
        return contracts.delay if contracts else (self.log and self.log.horizon) or 0

    @property
    def in_days(self) -> bool:
        """Whether the times are dates, and not positions or periods' numbers."""
        return self.times is not None and bool(self.log or (self.timed_by and are_days(self.times)))

    def known_waits(self, rows: Ints | slice) -> Waits | None:
        """As of the day when the last outcome was known, so a subset sees nothing past its end."""
        if self.waits is None or self.cutoffs is None:
            return None
        days, watched = self.waits[rows].T
        watched = np.minimum(watched, self.cutoffs.max() + self.delay - self.cutoffs[rows])
        return Waits(np.minimum(days, watched), days <= watched, self.delay)

    def subset(self, rows: Array) -> "Dataset":
        """These rows, with no forward split."""
        lines = {name: getattr(self, name) for name in _BY_ROW}
        chosen = {name: line[rows] for name, line in lines.items() if line is not None}
        values = self.values.take(np.arange(len(self))[rows], axis=1)
        audited = tuple(Audited(own, line[rows]) for own, line in self.audited)
        return replace(self, values=values, forward=None, audited=audited, **chosen)

    def without(self, reasons: Mapping[str, str]) -> "Dataset":
        """With these fields left out."""
        kept = [at for at, field in enumerate(self.schema.fields) if field.name not in reasons]
        schema = self.schema.model_dump()
        schema["fields"] = [schema["fields"][at] for at in kept]
        schema["related"] = [table.without(reasons) for table in self.schema.related]
        schema["left_out"] += tuple(reasons)
        own = len(kept) - sum(len(table.features) for table in schema["related"])
        schema["most_empty"] = min(schema["most_empty"], max(own - 1, 0))
        left_out = self.left_out | dict(reasons)
        return replace(self, schema=Schema(**schema), values=self.values[kept], left_out=left_out)


def are_days(times: Floats) -> bool:
    """Whether a column's times are days since 1970, and not numbers that only order the rows."""
    return bool(_LIKELY_DAYS[0] < times.min() <= times.max() < _LIKELY_DAYS[1])


def has_both_classes(outcomes: Bools, groups: Ints) -> bool:
    """Whether each outcome has enough distinct rows to learn from or to be judged on."""
    return all(len(np.unique(groups[side])) >= FEWEST_OF_A_CLASS for side in (outcomes, ~outcomes))


def check_classes(outcomes: Bools, groups: Ints, outcome: Outcome, where: str = "") -> None:
    for value, name in ((True, outcome.positive), (False, outcome.negative)):
        count = len(np.unique(groups[outcomes == value]))
        if count < FEWEST_OF_A_CLASS:
            raise InputError(
                f"too few rows{where} have {outcome.column} = {name!r}: {count} distinct, "
                f"where training needs at least {FEWEST_OF_A_CLASS}"
            )
