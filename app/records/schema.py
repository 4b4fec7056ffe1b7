"""The fields that a model reads from a flat record."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

import numpy as np
import pydantic

from app.arrays import Matrix
from app.records.fields import Field
from app.records.layout import Layout, find_layout

_REMEMBERED_KEY_LENGTH = 50_000


class Schema(pydantic.BaseModel, frozen=True):
    fields: tuple[Field, ...]
    ids: dict[str, tuple[str, ...]] = {"id": ("id",)}
    """For each id in an answer, the names that it may be sent under, best first."""
    left_out: tuple[str, ...] = ()
    most_empty: int
    """How many fields a record may leave empty."""

    def __reduce__(self) -> tuple[object, ...]:
        """Sent to a cluster's worker without its caches."""
        return Schema.model_validate, (self.model_dump(),)

    @cached_property
    def typical(self) -> Matrix:
        """One made-up customer, with each field's median or commonest value."""
        return np.array([[field.typical] for field in self.fields], np.float32)

    @cached_property
    def date_lines(self) -> list[int]:
        return [line for line, field in enumerate(self.fields) if field.kind == "date"]

    def record_layout(self, keys: tuple[str, ...]) -> Layout:
        if sum(map(len, keys)) > _REMEMBERED_KEY_LENGTH:
            return self._layout(keys)
        return self._remembered_layout(keys)

    def file_layout(self, columns: Sequence[str]) -> Layout:
        return self._layout(columns, need_optional=True)

    @cached_property
    def _remembered_layout(self) -> Callable[[tuple[str, ...]], Layout]:
        return lru_cache(maxsize=256)(self._layout)

    def _layout(self, sent: Sequence[str], *, need_optional: bool = False) -> Layout:
        return find_layout(
            sent, self.fields, ids=self.ids, left_out=self.left_out, need_optional=need_optional
        )
