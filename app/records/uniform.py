"""Parses records that all have the same keys without building a dict for each."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any, Literal

import msgspec

from app.records.remembered import too_long

Vocabularies = tuple[tuple[str, tuple[str, ...]], ...]
"""Some keys, each with the values that it usually has."""

_MOST_KEYS = 2000


class UniformRecords(Sequence[Any]):
    def __init__(self, keys: tuple[str, ...], cells: list[Any]) -> None:
        self.keys = keys
        self.cells = cells
        """Record after record."""

    def __len__(self) -> int:
        return len(self.cells) // len(self.keys)

    def __getitem__(self, row: Any) -> Any:
        rows, width = range(len(self))[row], len(self.keys)
        if isinstance(rows, range):
            return [self[each] for each in rows]
        return dict(zip(self.keys, self.cells[rows * width : (rows + 1) * width], strict=True))


def parse_uniform(text: bytes, first: object, expected: Vocabularies) -> UniformRecords | None:
    """None unless the text is a list of objects with just the keys of the `first`."""
    if not isinstance(first, dict) or not 0 < len(first) <= _MOST_KEYS:
        return None
    keys = tuple(first)
    if too_long(keys):
        return None
    # While every value is one that is expected, the parser need not make a string for each cell.
    for vocabularies in (expected, ()) if expected else ((),):
        with suppress(ValueError, msgspec.DecodeError):
            records = _decoder(keys, vocabularies).decode(text)
            cells = chain.from_iterable(map(msgspec.structs.astuple, records))
            return UniformRecords(keys, list(cells))
    return None


@lru_cache(maxsize=64)
def _decoder(keys: tuple[str, ...], expected: Vocabularies) -> msgspec.json.Decoder[Any]:
    names = {f"key{index}": key for index, key in enumerate(keys)}
    types: dict[str, Any] = {key: Literal[(*values, None)] for key, values in expected}
    slots = [(name, types.get(key, Any)) for name, key in names.items()]
    record = msgspec.defstruct("Record", slots, rename=names, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(list[record])  # type: ignore[valid-type]
