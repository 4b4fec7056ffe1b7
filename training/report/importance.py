"""Ranks the fields by the same effects that scoring gives as reasons."""

import numpy as np

from app.arrays import Floats
from app.scoring.blend import Blend
from app.scoring.reasons import Explainer
from training.dataset import Dataset

_MOST_ROWS = 400
_FEWEST_ROWS = 10
_MICROSECONDS = 1e6


def mean_effects(blend: Blend, dataset: Dataset) -> Floats:
    """How far each field moves the probability, up or down, over a sample of the rows."""
    # However wide the table, a row takes at least one path through its fields and back.
    affordable = int(_MICROSECONDS / (2 * len(dataset.values) * max(blend.microseconds(), 1)))
    count = min(max(affordable, _FEWEST_ROWS), _MOST_ROWS)
    values = dataset.subset(np.random.default_rng(0).permutation(len(dataset))[:count]).values
    explainer = Explainer(blend, dataset.schema.typical)
    effects = list(map(explainer.effects, values.T, blend.probability(values)))
    return np.asarray(np.abs(effects).mean(axis=0))
