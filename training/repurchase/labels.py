"""Pairs whose outcomes are given, by `--labels` or in a format 2 file."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from app.arrays import Floats, Ints
from app.errors import InputError
from app.records.events.coding import joined
from app.records.events.keys import MISSING
from app.scoring.manifest import Outcome
from app.scoring.repurchase.files import pair_keys
from training.tables.target import find_target, read_outcomes
from training.tables.vocabulary import VOCABULARIES

_UNLISTED = -1.0


@dataclass(frozen=True)
class Labels:
    keys: Ints
    """Of the pairs, ascending."""
    values: Floats
    """1, 0, or NaN for a pair that is listed to be scored."""
    outcome: Outcome

    def of(self, keys: Ints) -> Floats:
        """-1 for a pair that is not listed."""
        places = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.values[places], _UNLISTED)


def read_labels(
    frame: pl.DataFrame, columns: dict[str, str], name: str, notes: list[str]
) -> Labels:
    vocabulary = VOCABULARIES["repurchase"]
    try:
        target = find_target(frame.drop(columns.values()), vocabulary)
    except InputError:
        raise InputError(f"{name} must have one column of outcomes, named label") from None
    values, outcome = read_outcomes(frame[target], None, vocabulary.stems)
    users, merchants = pair_keys(frame, columns)
    pairs = pl.DataFrame({"key": joined(users, merchants), "label": values})
    named = (users != MISSING) & (merchants != MISSING)
    distinct = pairs.filter(named).unique().sort("key")
    if clashes := distinct.height - distinct["key"].n_unique():
        raise InputError(f"{name} gives {clashes:,} pair(s) more than one label")
    if distinct.is_empty():
        raise InputError(f"no row of {name} has both ids")
    if dropped := pairs.height - distinct.height:
        notes.append(f"left out {dropped:,} row(s) of {name} that repeat a pair or lack an id")
    return Labels(distinct["key"].to_numpy(), distinct["label"].to_numpy(), outcome)
