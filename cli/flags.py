"""Flags as they were typed."""

import shlex
import sys
from pathlib import Path

from app.errors import InputError

_NOT_OF_THE_MODEL = ("--artifacts", "--credit", "--scheduler")


def pairs(flag: str, given: list[str] | None, shape: str = "NAME=VALUE") -> dict[str, str]:
    for pair in given or ():
        if "=" not in pair:
            raise InputError(f"--{flag} takes {shape}, not {pair!r}")
    return dict(pair.split("=", 1) for pair in given or ())


def command_line() -> str:
    """The command as typed, less its folders, which say nothing to another reader."""
    kept = []
    arguments = iter(sys.argv[1:])
    for argument in arguments:
        if argument in _NOT_OF_THE_MODEL:
            next(arguments, None)
        elif argument.partition("=")[0] not in _NOT_OF_THE_MODEL:
            path = argument.partition("=")[2] if argument.startswith("--") else argument
            is_file = len(path) < 4096 and "/" in path and Path(path).is_file()
            kept.append(argument.removesuffix(path) + Path(path).name if is_file else argument)
    return shlex.join(["propensity", *kept])
