"""What a user may choose when training."""

from dataclasses import dataclass, field
from datetime import date

from pydantic import JsonValue

from app.records.notation import Notation

Parameters = dict[str, JsonValue]


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    target: str | None = None
    positive: str | None = None
    id: str | None = None
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    number: tuple[str, ...] = ()
    time: str | None = None
    ordered: bool = False
    as_of: date | None = None
    notation: Notation = field(default_factory=Notation)


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    method: str = "auto"
    parameters: Parameters = field(default_factory=dict)
    seed: int = 0
    folds: int | None = None
    tune: bool = False
    learning_curve: bool = False
    time_budget: float | None = None
    threshold: float | None = None
    cost: float | None = None
    value: float | None = None
