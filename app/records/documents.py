"""JSON documents of records, checked against the limits before any object is built."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic_core import from_json

from app.arrays import Ints
from app.errors import InputError, LimitError, MalformedError
from app.records.outline import outline, too_many_records
from app.records.uniform import Vocabularies, parse_uniform
from app.settings import MEGABYTE, Settings

NOT_AN_OBJECT = "a record must be a JSON object"

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_CHUNK_BYTES = MEGABYTE // 2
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

    def chunks(self, expected: Vocabularies = ()) -> Iterator[Sequence[Any]]:
        start = 0
        while start < len(self):
            fitting = int(np.searchsorted(self.bounds, self.bounds[start] + _CHUNK_BYTES))
            stop = min(fitting, start + _CHUNK_RECORDS, len(self))
            text, first = self._listed(start, stop), _parse(self._listed(start, start + 1))
            records = (first and parse_uniform(text, first[0], expected)) or _parse(text)
            if len(records) != stop - start:
                raise MalformedError("the JSON is not valid: a comma ends its list of records")
            yield records
            start = stop

    def _listed(self, start: int, stop: int) -> bytes:
        return b"".join(
            (b"[", memoryview(self.body)[self.bounds[start] + 1 : self.bounds[stop]], b"]")
        )


def parse_record(body: bytes, settings: Settings) -> Any:
    body = body.removeprefix(_BYTE_ORDER_MARK)
    if body.count(b"{") + body.count(b"[") > settings.max_nesting:
        outline(body, 0, settings)
    return _parse(body, whole=True)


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
