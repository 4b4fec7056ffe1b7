"""Mistakes that a user can mend. Anything else that is raised is a bug."""

from collections.abc import Sequence
from typing import TypedDict


class Problem(TypedDict):
    field: str
    message: str


class InputError(Exception):
    """The message names the cause and, where there is one, the remedy."""

    def __init__(self, message: str, problems: Sequence[Problem] = ()) -> None:
        super().__init__(message)
        self.problems = list(problems)


class MalformedError(InputError):
    """The input cannot be parsed at all."""


class LimitError(InputError):
    """The input is past a stated limit."""


class NotFoundError(InputError):
    """No such model or version."""


class ArtifactError(InputError):
    """An artifact is damaged, or newer than this release."""


def describe(problems: Sequence[Problem]) -> str:
    return "; ".join(
        f"{problem['field']}: {problem['message']}" if problem["field"] else problem["message"]
        for problem in problems
    )


def option(name: str, value: str = "") -> str:
    """Spell an option for a message that both the command line and HTTP can show."""
    flag = f"--{name} {value}".rstrip()
    return f"{flag} (over HTTP, {name.replace('-', '_')}={value or 'true'})"


def shown(value: object) -> str:
    """Quote a user's value, cut short so that a message stays readable."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def listed(values: Sequence[object], most: int = 12) -> str:
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(shown, values[:most])) + rest
