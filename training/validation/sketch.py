"""A few hashes by which the training rows can be recognised, in any file format or order."""

import numpy as np

from propensity_core.arrays import Array, Matrix
from propensity_core.schema.layout import Schema

_KEPT = 64
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def sketch_of(schema: Schema, values: Matrix) -> list[int]:
    """Empty where rows are often alike by chance, as any later file would then seem known."""
    distinct = np.unique(row_hashes(schema, values))
    return distinct[:_KEPT].tolist() if len(distinct) > 0.8 * values.shape[1] else []


def share_seen(sketch: list[int], hashes: Array) -> float:
    """Estimates the share of these rows that training saw, from those that the sketch covers."""
    covered = np.unique(hashes[hashes <= max(sketch, default=0)])
    return float(np.isin(covered, sketch).mean()) if len(covered) >= 3 else 0.0


def row_hashes(schema: Schema, values: Matrix) -> Array:
    """A 32-bit hash of each row."""
    hashes = np.zeros(values.shape[1], np.uint64)
    # A date's age depends on the day it is read.
    for line in np.delete(np.arange(len(values)), schema.date_lines):
        bits = np.nan_to_num(values[line] + np.float32(0), nan=-1.5).view(np.uint32)
        hashes = (hashes ^ bits) * _MIXER
        hashes ^= hashes >> np.uint64(29)
    return hashes >> np.uint64(32)
