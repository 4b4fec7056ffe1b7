"""What a user may choose when training, and how training tells its caller where it is."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date

from pydantic import JsonValue

from propensity_core.text.notation import Notation

Parameters = dict[str, JsonValue]


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """How a table is read into examples."""

    target: str | None = None
    positive: str | None = None
    id: str | None = None
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    number: tuple[str, ...] = ()
    alias: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By field, the other names that it may be sent under."""
    treatment: str | None = None
    control: str | None = None
    offer: str | None = None
    audit: tuple[str, ...] = ()
    time: str | None = None
    ordered: bool = False
    shuffled: bool = False
    as_of: date | None = None
    notation: Notation = field(default_factory=Notation)


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """How a model is fitted, and its threshold chosen."""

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

    def within(self, share: float) -> "FitOptions":
        """For a part of the work that gets this share of any time budget."""
        return replace(self, time_budget=self.time_budget and share * self.time_budget)


class Progress:
    """Says nothing. The command line overrides it."""

    def start(self, stage: str, steps: int | None = None) -> None:
        pass

    def advance(self, steps: int = 1) -> None:
        pass
