"""The fields that a model reads from a flat record."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pydantic

from app.arrays import Matrix
from app.records.fields import Field
from app.records.layout import Layout, find_layout
from app.records.remembered import LONGEST_KEYS, Remembered
from app.records.uniform import Vocabularies


class Schema(pydantic.BaseModel, frozen=True):
    fields: tuple[Field, ...]
    ids: dict[str, tuple[str, ...]] = {"id": ("id",)}
    """For each id in an answer, the names that it may be sent under, best first."""
    left_out: tuple[str, ...] = ()
    most_empty: int
    """How many fields a record may leave empty."""

    @cached_property
    def typical(self) -> Matrix:
        """One made-up customer, with each field's median or commonest value."""
        return np.array([[field.typical] for field in self.fields], np.float32)

    @cached_property
    def date_lines(self) -> list[int]:
        return [line for line, field in enumerate(self.fields) if field.kind == "date"]

    @cached_property
    def vocabularies(self) -> Vocabularies:
        return tuple((f.name, f.values) for f in self.fields if f.kind == "category" and not f.open)

    @cached_property
    def record_layout(self) -> Remembered[Layout]:
        return Remembered(self._layout, LONGEST_KEYS)

    def file_layout(self, columns: Sequence[str]) -> Layout:
        return self._layout(columns, need_optional=True)

    def _layout(self, sent: Sequence[str], *, need_optional: bool = False) -> Layout:
        return find_layout(
            sent, self.fields, ids=self.ids, left_out=self.left_out, need_optional=need_optional
        )
