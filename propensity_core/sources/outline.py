"""Finds a JSON document's depth and the bounds of its records, without parsing it."""

import numpy as np

from propensity_core.arrays import Array, Ints
from propensity_core.errors import InputError, LimitError
from propensity_core.kernels import kernel
from propensity_core.settings import Settings

_OPEN, _CLOSE, _LIST, _QUOTE, _BACKSLASH, _COMMA = b'{}["\\,'
_SQUARE_TO_CURLY = 32
_WORD = 8
_EACH_BYTE = np.uint64(0x0101010101010101)
_LAST_BYTE = np.uint64(56)


def outline(body: bytes, level: int, settings: Settings) -> Ints:
    """The positions of the brackets and commas of the lists at one level, if within the limits."""
    room = min(settings.max_rows + 1024, len(body) + 1) if level else 1
    marks = np.empty(room, np.int64)
    text, words = np.frombuffer(body, np.uint8), np.frombuffer(body, "<u8", len(body) // _WORD)
    count, depth = _scan(text, words, level, settings.max_nesting, marks)
    if depth > settings.max_nesting:
        raise InputError(
            f"the JSON is nested over {settings.max_nesting} deep; "
            "PROPENSITY_MAX_NESTING sets the limit"
        )
    if count == room:
        raise too_many_records(settings)
    return marks[:count]


def check_nesting(body: bytes, settings: Settings) -> None:
    """Refuse JSON that is nested too deeply."""
    most = settings.max_nesting
    if len(body) > 1 << 16 or body.count(b"{") + body.count(b"[") > most:
        outline(body, 0, settings)


def too_many_records(settings: Settings) -> LimitError:
    """The error for a batch of too many records."""
    return LimitError(
        f"a JSON batch holds at most {settings.max_rows:,} records; use JSON Lines or CSV, "
        "or raise PROPENSITY_MAX_ROWS"
    )


@kernel
def _scan(text: Array, words: Array, level: int, deepest: int, marks: Ints) -> tuple[int, int]:
    """Note the brackets and commas of lists at one level. Stops early when past a limit."""
    count = depth = 0
    in_list = in_text = escaped = False
    for at in range(len(words) + 1):
        if at < len(words) and not escaped and not _bytes_that_are(_BACKSLASH, words[at]):
            # Most words lie deep in a record, where their eight bytes can be counted at once.
            quoted = _running(_bytes_that_are(_QUOTE, words[at]) + np.uint64(in_text)) & _EACH_BYTE
            folded = words[at] | _EACH_BYTE * np.uint64(_SQUARE_TO_CURLY)
            ups = np.int64(_running(_bytes_that_are(_OPEN, folded) & ~quoted) >> _LAST_BYTE)
            downs = np.int64(_running(_bytes_that_are(_CLOSE, folded) & ~quoted) >> _LAST_BYTE)
            if depth - downs > level and depth + ups <= deepest:
                depth, in_text = depth + int(ups - downs), bool(quoted >> _LAST_BYTE)
                continue
        for position in range(at * _WORD, min((at + 1) * _WORD, len(text))):
            symbol = text[position]
            in_text ^= (symbol == _QUOTE) & ~escaped
            escaped = (symbol == _BACKSLASH) & ~escaped
            curly = symbol | _SQUARE_TO_CURLY
            opens, closes = curly == _OPEN, curly == _CLOSE
            if (opens | closes | (symbol == _COMMA)) & ~in_text:
                depth += opens
                if opens and depth == level:
                    in_list = symbol == _LIST
                if in_list and depth == level:
                    marks[count] = position
                    count += 1
                depth -= closes
                if depth > deepest or count == len(marks):
                    return count, depth
    return count, depth


@kernel
def _bytes_that_are(symbol: int, word: np.uint64) -> np.uint64:
    """1 in each byte of the word that is this symbol, and 0 in the others."""
    differing, low = word ^ _EACH_BYTE * np.uint64(symbol), _EACH_BYTE * np.uint64(127)
    return ~((differing & low) + low | differing) >> np.uint64(7) & _EACH_BYTE


@kernel
def _running(word: np.uint64) -> np.uint64:
    """In each byte, the sum of it and of those before it."""
    return word * _EACH_BYTE
