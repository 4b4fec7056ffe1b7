"""The learning curve: whether more rows would give a better model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from training.choices import FitOptions, Progress
from training.dataset import FEWEST_OF_A_CLASS, Dataset
from training.fitting.ensemble import fit
from training.report.charts import Axis, Chart, Line
from training.validation.metrics import auc
from training.validation.splits import deal_folds, forward_splits

_SIXTEENTHS = (1, 2, 4, 8, 16)
_FOLDS = 3


class Step(NamedTuple):
    """One fit of a learning curve."""

    rows: int
    seen_auc: float
    held_out_auc: float


def learning_curve(dataset: Dataset, options: FitOptions, progress: Progress) -> list[Step]:
    """Fit on growing shares of the rows, and judge every fit on the same other rows."""
    if splits := forward_splits(dataset):
        pool, test = dataset.subset(splits[-1].earlier), dataset.subset(splits[-1].later)
    else:
        is_test = deal_folds(dataset.outcomes, dataset.groups, 4, options.seed) == 0
        pool, test = dataset.subset(~is_test), dataset.subset(is_test)
    dealt = deal_folds(pool.outcomes, np.arange(len(pool)), _SIXTEENTHS[-1], options.seed)
    quicker = replace(options, tune=False, folds=None if options.time_budget else _FOLDS)
    steps = []
    progress.start("Drawing the learning curve", len(_SIXTEENTHS))
    for sixteenths in _SIXTEENTHS:
        part = pool.subset(dealt < sixteenths)
        classes = part.groups[part.outcomes], part.groups[~part.outcomes]
        if all(len(c) >= FEWEST_OF_A_CLASS and len(np.unique(c)) >= _FOLDS for c in classes):
            blend = fit(part, quicker.within(sixteenths / sum(_SIXTEENTHS)), Progress()).export()
            areas = (auc(rows.outcomes, blend.probability(rows.values)) for rows in (part, test))
            steps.append(Step(len(part), *areas))
        progress.advance()
    return steps if len(steps) > 1 else []


def learning_chart(steps: Sequence[Step]) -> Chart:
    """The AUC against the number of training rows."""
    rows, seen, held_out = zip(*steps, strict=True)
    return Chart(
        Axis.spanning("Training rows", [0, *rows], "{:,.0f}".format),
        Axis.spanning("AUC", [*seen, *held_out], "{:.3g}".format),
        [
            Line("Held-out rows", rows, held_out, dots=True),
            Line("Training rows", rows, seen, "second", dots=True),
        ],
    )
