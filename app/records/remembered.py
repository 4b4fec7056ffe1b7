"""Remembers what was worked out from a record's keys, since a CRM sends the same ones each time."""

from collections.abc import Callable
from functools import lru_cache
from typing import Generic, TypeVar

Result = TypeVar("Result")

LONGEST_KEYS = 50_000


def too_long(keys: tuple[str, ...], longest: int = LONGEST_KEYS) -> bool:
    """Very long keys are not kept, so that callers cannot fill the memory with them."""
    return sum(map(len, keys)) > longest


class Remembered(Generic[Result]):
    def __init__(self, work_out: Callable[[tuple[str, ...]], Result], longest: int = 5000) -> None:
        self._work_out, self._longest = work_out, longest
        self._cached = lru_cache(maxsize=256)(work_out)

    def __call__(self, keys: tuple[str, ...]) -> Result:
        return self._work_out(keys) if too_long(keys, self._longest) else self._cached(keys)

    def __reduce__(self) -> tuple[object, ...]:
        """Sent to a cluster's worker without its cache."""
        return Remembered, (self._work_out, self._longest)
