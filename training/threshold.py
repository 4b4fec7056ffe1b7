"""Chooses the probability at which the decision turns to yes."""

import numpy as np

from app.arrays import Bools, Floats
from app.errors import InputError
from training.metrics import flagged_counts
from training.options import FitOptions


def threshold_rule(options: FitOptions) -> str:
    """Also checks that the options make one rule."""
    if options.cost is None and options.value is None:
        return "best F1" if options.threshold is None else "given"
    if options.cost is None or options.value is None or options.threshold is not None:
        raise InputError("give either --threshold, or both --cost and --value")
    if not 0 < options.cost < options.value:
        raise InputError("--cost must be above 0 and below --value, or no contact could pay")
    return f"a contact costs {options.cost:g} and a success is worth {options.value:g}"


def choose_threshold(outcomes: Bools, probability: Floats, options: FitOptions) -> float:
    if options.threshold is not None:
        return options.threshold
    if options.cost and options.value:
        # The probabilities are calibrated, so a contact pays where probability * value > cost.
        return options.cost / options.value
    scores, flagged, hits = flagged_counts(outcomes, probability)
    best = int(np.argmax(hits / (flagged + hits[-1])))
    return float(scores[best : best + 2].mean())
