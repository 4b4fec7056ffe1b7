"""The usual spellings of yes, no and nothing."""

import re
import unicodedata

_YES = {"yes", "y", "true", "t", "1", "是", "真", "有", "ja", "wahr", "oui", "vrai", "si", "sí"}
_NO = {"no", "n", "false", "f", "0", "否", "假", "无", "不是", "nein", "falsch", "non", "faux"}
_WHOLE = re.compile(r"(-?\d+)[.,]0+")

NOTHING = frozenset({"", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n", "-", "--", "—", "?"})
"""What exports write for an absent number or date. In a category these are ordinary values."""

ABSENT = "\0absent"
"""Stands in a cell for a key that its JSON record did not have."""


def as_text(value: object) -> str:
    """Spell a JSON or spreadsheet value as a text file would."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def word_key(text: str) -> str:
    """What is left of a value without its case and spacing. `2.0` is `2`, but `02` is not."""
    key = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    whole = _WHOLE.fullmatch(key)
    return whole[1] if whole else key


def truth(key: str) -> bool | None:
    key = key.removesuffix(".")
    return True if key in _YES else False if key in _NO else None
