"""What a batch came to, counted as its parts go by."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from app.arrays import Ints
from app.scoring.drift import FieldDrift
from app.scoring.scores import Result, Scores

SCORE_BINS = 20

_MOST_FAILURES = 100


@dataclass
class Summary:
    scored: int = 0
    failed: int = 0
    warned: int = 0
    flagged: int = 0
    errors_by_field: Counter[str] = field(default_factory=Counter)
    failures: list[Result] = field(default_factory=list)
    """The first few."""
    spread: Ints = field(default_factory=lambda: np.zeros(SCORE_BINS, int))
    """How many scores fell in each twentieth of the range from 0 to 1."""
    drift: list[FieldDrift] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def count(self, scores: Scores) -> None:
        rows, start = scores.rows, self.scored + self.failed
        self.scored += len(rows) - len(rows.errors)
        self.failed += len(rows.errors)
        self.warned += len(rows.warnings.keys() - rows.errors.keys())
        self.flagged += int(scores.decision.sum())
        self.errors_by_field.update(e["field"] for row in rows.errors.values() for e in row)
        for row in sorted(rows.errors)[: _MOST_FAILURES - len(self.failures)]:
            ids = {name: texts[row] for name, texts in rows.ids.items()}
            self.failures.append({"row": start + row, **ids, "errors": rows.errors[row]})
        known = scores.probability[~np.isnan(scores.probability)]
        bins = np.minimum(known * SCORE_BINS, SCORE_BINS - 1).astype(int)
        self.spread += np.bincount(bins, minlength=SCORE_BINS)

    def closing(self, *, in_full: bool) -> dict[str, object]:
        """The end of a JSON answer. An answer that lacks some rows needs it `in_full`."""
        counts = ["scored", "failed", *(["warned", "flagged"] if in_full else [])]
        lists = ["drift", "notes", *(["failures", "errors_by_field"] if in_full else [])]
        shown = counts + [name for name in lists if getattr(self, name)]
        return {name: getattr(self, name) for name in shown}
