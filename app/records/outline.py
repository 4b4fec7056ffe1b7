"""Finds where a JSON document's lists divide, and how deep it goes, without parsing it."""

import numpy as np

from app.arrays import Array, Ints
from app.compiled import kernel
from app.errors import InputError, LimitError
from app.settings import Settings

_STRIDE = 32


def outline(body: bytes, level: int, settings: Settings) -> Ints:
    """The positions of the brackets and commas of the lists at one level, if within the limits."""
    room = min(settings.max_rows + 1024, len(body) + 1) if level else 1
    marks = np.empty(room, np.int64)
    count, depth = _scan(np.frombuffer(body, np.uint8), level, settings.max_nesting, marks)
    if depth > settings.max_nesting:
        raise InputError(
            f"the JSON is nested over {settings.max_nesting} deep; "
            "PROPENSITY_MAX_NESTING sets the limit"
        )
    if count == room:
        raise too_many_records(settings)
    return marks[:count]


def too_many_records(settings: Settings) -> LimitError:
    return LimitError(
        f"a JSON batch holds at most {settings.max_rows:,} records; use JSON Lines or CSV, "
        "or raise PROPENSITY_MAX_ROWS"
    )


@kernel
def _scan(text: Array, level: int, deepest: int, marks: Ints) -> tuple[int, int]:
    """Note the brackets and commas of lists at one level. Stops early when past a limit."""
    count = depth = 0
    in_list = in_text = escaped = False
    for start in range(0, len(text), _STRIDE):
        if start + _STRIDE <= len(text) and depth != level and not escaped:
            # Most strides hold only names and values, which one vector pass can tell.
            special = odd_quotes = False
            for offset in range(_STRIDE):
                symbol = text[np.uint64(start + offset)]
                # Brackets or a backslash.
                special |= bool(np.uint8((symbol | 32) - ord("{")) < 3)
                odd_quotes ^= symbol == ord('"')
            if not special:
                in_text ^= odd_quotes
                continue
        for position in range(start, min(start + _STRIDE, len(text))):
            symbol = text[position]
            in_text ^= (symbol == ord('"')) & ~escaped
            escaped = (symbol == ord("\\")) & ~escaped
            opens, closes = (symbol | 32) == ord("{"), (symbol | 32) == ord("}")
            if (opens | closes | (symbol == ord(","))) & ~in_text:
                depth += opens
                if opens and depth == level:
                    in_list = symbol == ord("[")
                if in_list and depth == level:
                    marks[count] = position
                    count += 1
                depth -= closes
                if depth > deepest or count == len(marks):
                    return count, depth
    return count, depth
