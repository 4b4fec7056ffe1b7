"""A bounded random search. Variants compete in the same folds, and each method keeps its best."""

import numpy as np
from sklearn.model_selection import ParameterSampler

from app.arrays import Bools, Floats
from training.candidates import Candidate
from training.metrics import auc

_VARIANT_MARK = "-try"


def variants(candidate: Candidate, count: int, fixed: set[str], seed: int) -> list[Candidate]:
    """Up to `count` other settings, leaving the parameters in `fixed` as they are."""
    space = {name: list(v) for name, v in candidate.learner.search.items() if name not in fixed}
    count = min(count, int(np.prod([len(values) for values in space.values()])))
    drawn = ParameterSampler(space, count, random_state=seed) if space and count else ()
    found = (
        candidate.changed(f"{candidate.name}{_VARIANT_MARK}{number}", **parameters)
        for number, parameters in enumerate(drawn, 1)
    )
    return [variant for variant in found if variant.knobs != candidate.knobs]


def best_variants(candidates: list[Candidate], log_odds: Floats, outcomes: Bools) -> list[int]:
    families: dict[str, list[int]] = {}
    for index, candidate in enumerate(candidates):
        families.setdefault(candidate.name.partition(_VARIANT_MARK)[0], []).append(index)
    return [
        max(family, key=lambda index: auc(outcomes, log_odds[index])) if family[1:] else family[0]
        for family in families.values()
    ]
