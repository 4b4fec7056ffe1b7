"""Remembers what was worked out from a record's keys, since a CRM sends the same ones each time."""

from collections.abc import Callable
from functools import lru_cache
from typing import Generic, TypeVar

Result = TypeVar("Result")

_LONGEST = 50_000


class Remembered(Generic[Result]):
    def __init__(self, work_out: Callable[[tuple[str, ...]], Result]) -> None:
        self._work_out = work_out
        self._cached = lru_cache(maxsize=256)(work_out)

    def __call__(self, keys: tuple[str, ...]) -> Result:
        # Very long keys are not kept, so that callers cannot fill the memory with them.
        return self._work_out(keys) if sum(map(len, keys)) > _LONGEST else self._cached(keys)

    def __reduce__(self) -> tuple[object, ...]:
        """Sent to a cluster's worker without its cache."""
        return Remembered, (self._work_out,)
