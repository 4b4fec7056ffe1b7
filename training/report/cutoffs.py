"""Charts a log model's AUC over time."""

import math
from collections.abc import Sequence

from app.records.dates import day_number, day_of
from app.scoring.manifest import CutoffScore
from training.report.charts import Axis, Chart, Line

_STEPS = 3


def cutoff_chart(scores: Sequence[CutoffScore]) -> Chart:
    first, last = day_number(scores[0].cutoff), day_number(scores[-1].cutoff)
    step = max(math.ceil((last - first) / _STEPS), 1)
    ticks = range(first, first + _STEPS * step + 1, step)

    def line(*, forward: bool) -> tuple[list[int], list[float]]:
        chosen = [score for score in scores if score.forward == forward]
        return [day_number(score.cutoff) for score in chosen], [score.auc for score in chosen]

    lines = [
        Line("Forward in time", *line(forward=True), dots=True),
        Line("Across folds", *line(forward=False), "second", dots=True),
    ]
    return Chart(
        Axis("Cutoff", ticks, [day_of(tick).isoformat() for tick in ticks]),
        Axis.spanning("AUC", [0.5, 1, *(score.auc for score in scores)], "{:.3g}".format),
        lines,
    )
