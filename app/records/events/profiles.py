"""What is known about each user apart from their events, such as their age."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.arrays import Ints, Matrix
from app.records.fields import Field


@dataclass(frozen=True)
class Profiles:
    fields: tuple[Field, ...]
    users: Ints
    """Keys, ascending."""
    values: Matrix

    @classmethod
    def empty(cls) -> "Profiles":
        return cls((), np.empty(0, np.int64), np.empty((0, 0), np.float32))

    @classmethod
    def load(cls, fields: Sequence[Field], content: bytes) -> "Profiles":
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            return cls(tuple(fields), arrays["users"], arrays["values"])

    def dump(self) -> bytes:
        stream = io.BytesIO()
        np.savez_compressed(stream, users=self.users, values=self.values)
        return stream.getvalue()

    def of(self, users: Ints) -> Matrix:
        """A column for each user, empty for one who has no profile."""
        if not len(self.users):
            return np.full((len(self.fields), len(users)), np.nan, np.float32)
        places = self.users.searchsorted(users).clip(max=len(self.users) - 1)
        return np.where(self.users[places] == users, self.values[:, places], np.float32(np.nan))
