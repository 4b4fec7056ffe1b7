"""JSON documents of records, checked against the limits before any object is built."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from pydantic_core import from_json

from propensity_core.arrays import Ints
from propensity_core.errors import InputError, LimitError, MalformedError
from propensity_core.settings import MEGABYTE, Settings
from propensity_core.sources.outline import check_nesting, outline, too_many_records
from propensity_core.text.names import too_long

Vocabularies = tuple[tuple[str, tuple[str, ...]], ...]
"""Some keys, each with the values that it usually has."""

_MOST_KEYS = 2000
_FIRST_EVENT = re.compile(rb'"events"\s*:\s*\[\s*(\{[^{}]*\})')
_HEAD_BYTES = 1 << 14


class Expected(NamedTuple):
    """What a model's records usually hold, which lets the parser make fewer objects."""

    vocabularies: Vocabularies = ()
    events: bool = False


class UniformRecords(Sequence[Any]):
    """Objects that all have the same keys, held without a dict for each."""

    def __init__(self, keys: tuple[str, ...], structs: list[msgspec.Struct]) -> None:
        self.keys, self._structs = keys, structs

    def __len__(self) -> int:
        return len(self._structs)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return UniformRecords(self.keys, self._structs[row])
        return dict(zip(self.keys, msgspec.structs.astuple(self._structs[row]), strict=True))

    def __repr__(self) -> str:
        return repr(list(self))

    @classmethod
    def joined(cls, parts: Sequence["UniformRecords"]) -> "UniformRecords":
        """Those of one document, as one."""
        return cls(parts[0].keys, list(chain.from_iterable(part._structs for part in parts)))

    def column(self, key: str) -> list[Any]:
        """Each object's value of one key."""
        return self._cells[self.keys.index(key) :: len(self.keys)]

    @cached_property
    def _cells(self) -> list[Any]:
        return list(chain.from_iterable(map(msgspec.structs.astuple, self._structs)))


def _parse_uniform(text: bytes, first: object, expected: Vocabularies) -> UniformRecords | None:
    """None unless the text is a list of objects with just the keys of the `first`."""
    # While every value is one that is expected, the parser need not make a string for each cell.
    for vocabularies in (expected, ()) if expected else ((),):
        with suppress(ValueError):
            keys = _keys_of(first)
            return UniformRecords(keys, _records_decoder(keys, vocabularies).decode(text))
    return None


def _parse_histories(text: bytes) -> Any:
    """A record or a list of them. None unless all their events have just the keys of the first."""
    with suppress(ValueError):
        if found := _FIRST_EVENT.search(text, endpos=_HEAD_BYTES):
            keys = _keys_of(from_json(found[1]))
            document = _histories_decoder(keys).decode(text)
            for record in document if isinstance(document, list) else [document]:
                for name, cell in record.items():
                    if cell and isinstance(cell, list):
                        events = UniformRecords(keys, cell)
                        record[name] = events if name == "events" else list(events)
            return document
    return None


def _keys_of(first: object) -> tuple[str, ...]:
    if not isinstance(first, dict) or not 0 < len(first) <= _MOST_KEYS or too_long(tuple(first)):
        raise ValueError("not an object that others could be like")
    return tuple(first)


@lru_cache(maxsize=64)
def _records_decoder(keys: tuple[str, ...], expected: Vocabularies) -> msgspec.json.Decoder[Any]:
    record = _struct(keys, expected)
    return msgspec.json.Decoder(list[record])  # type: ignore[valid-type]


@lru_cache(maxsize=64)
def _histories_decoder(keys: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    event = _struct(keys, ())
    record = dict[str, list[event] | dict[str, Any] | str | int | float | bool | None]  # type: ignore[valid-type]
    return msgspec.json.Decoder(record | list[record])


def _struct(keys: tuple[str, ...], expected: Vocabularies) -> type[msgspec.Struct]:
    names = {f"key{index}": key for index, key in enumerate(keys)}
    types: dict[str, Any] = {key: Literal[(*values, None)] for key, values in expected}
    slots = [(name, types.get(key, Any)) for name, key in names.items()]
    return msgspec.defstruct("Record", slots, rename=names, forbid_unknown_fields=True, gc=False)


NOT_AN_OBJECT = "a record must be a JSON object"

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_CHUNK_BYTES = 2 * MEGABYTE
_CHUNK_RECORDS = 2048


@dataclass(frozen=True)
class RecordList:
    """A batch whose records are parsed a chunk at a time, so other threads can run between."""

    body: bytes
    bounds: Ints
    """The positions of the list's brackets and of the commas between its records."""
    envelope: dict[str, Any]

    def __len__(self) -> int:
        return max(len(self.bounds) - 1, 0)

    def chunks(self, expected: Expected) -> Iterator[Sequence[Any]]:
        """The records in order, some at a time."""
        start = 0
        while start < len(self):
            fitting = int(np.searchsorted(self.bounds, self.bounds[start] + _CHUNK_BYTES))
            stop = min(fitting, start + _CHUNK_RECORDS, len(self))
            text = self._listed(start, stop)
            if not (records := expected.events and _parse_histories(text)):
                first = _parse(self._listed(start, start + 1))
                uniform = first and _parse_uniform(text, first[0], expected.vocabularies)
                records = uniform or _parse(text)
            if len(records) != stop - start:
                raise MalformedError("the JSON is not valid: a comma ends its list of records")
            yield records
            start = stop

    def _listed(self, start: int, stop: int) -> bytes:
        return b"".join(
            (b"[", memoryview(self.body)[self.bounds[start] + 1 : self.bounds[stop]], b"]")
        )


def parse_record(body: bytes, settings: Settings, expected: Expected) -> Any:
    """One record's JSON, if it is within the limits."""
    body = body.removeprefix(_BYTE_ORDER_MARK)
    check_nesting(body, settings)
    return (expected.events and _parse_histories(body)) or _parse(body, whole=True)


def split_batch(body: bytes, settings: Settings, *, any_list: bool = False) -> RecordList:
    """Find the records of `{"records": [...]}` or of a bare list.

    With `any_list`, an object's only list holds the records whatever its key.
    """
    if len(body) > settings.max_json_mb * MEGABYTE:
        raise LimitError(
            f"the JSON is over {settings.max_json_mb} MB; use JSON Lines or CSV, "
            "or raise PROPENSITY_MAX_JSON_MB"
        )
    body = body.removeprefix(_BYTE_ORDER_MARK)
    marks = outline(body, 1 if body[:4096].lstrip().startswith(b"[") else 2, settings)
    symbols = np.frombuffer(body, np.uint8)[marks]
    opens, closes = np.flatnonzero(symbols == ord("[")), np.flatnonzero(symbols == ord("]"))

    # Parse the document with each list's content replaced by the list's number.
    parts, position = [], 0
    for number, (first, last) in enumerate(zip(opens, closes, strict=False)):
        parts += [body[position : marks[first] + 1], b"%d" % number]
        position = marks[last]
    envelope = _parse(b"".join([*parts, body[position:]]))
    if isinstance(envelope, list):
        envelope = {"records": envelope}
    found = envelope.get("records") if isinstance(envelope, dict) else None
    if found is None and any_list and len(opens) == 1:
        found = [0]
    if not isinstance(found, list):
        message = 'a batch must look like {"records": [...]}'
        raise InputError(message, [{"field": "records", "message": "must be a list of records"}])

    bounds = marks[opens[found[0]] : closes[found[0]] + 1]
    if len(bounds) == 2 and not body[bounds[0] + 1 : bounds[1]].strip():
        bounds = bounds[:0]
    if len(bounds) - 1 > settings.max_rows:
        raise too_many_records(settings)
    if np.diff(bounds).max(initial=0) > settings.max_record_mb * MEGABYTE:
        raise LimitError(
            f"a record is over {settings.max_record_mb} MB; PROPENSITY_MAX_RECORD_MB sets the limit"
        )
    return RecordList(body, bounds, envelope)


def warm_up(settings: Settings) -> None:
    """Load the kernel, so that no request waits for it."""
    split_batch(b"[]", settings)


def unnest(record: dict[str, Any]) -> dict[str, Any]:
    """Lift HubSpot's `properties`, whose webhooks also wrap each as `{"value": ...}`."""
    properties = record.get("properties")
    if not isinstance(properties, dict):
        return record
    lifted = {
        name: cell.get("value", cell) if isinstance(cell, dict) else cell
        for name, cell in properties.items()
    }
    return {name: cell for name, cell in record.items() if name != "properties"} | lifted


def _parse(text: bytes, *, whole: bool = False) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        # A position within a part of the body would mislead.
        reason = str(error) if whole else str(error).partition(" at line")[0]
        raise MalformedError(f"the JSON is not valid: {reason}") from None
