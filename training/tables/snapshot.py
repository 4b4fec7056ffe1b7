"""Chooses the day to which a table's dates are aged."""

import re
from collections.abc import Mapping

import numpy as np

from app.arrays import Array
from app.records.names import name_key

_LOOKS_AHEAD = re.compile(r"end|expir|renew|due|next|until|valid|到期")


def days_since_snapshot(ages_today: Mapping[str, Array]) -> int:
    """The snapshot is taken to be the latest past date, in columns that record the past."""
    past = [ages for name, ages in ages_today.items() if not _LOOKS_AHEAD.search(name_key(name))]
    latest = [ages[ages >= 0].min() for ages in past or ages_today.values() if (ages >= 0).any()]
    return int(np.min(latest)) if latest else 0
