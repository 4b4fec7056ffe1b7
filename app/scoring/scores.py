"""Scored rows, and the JSON results that they become."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
import polars as pl

from app.arrays import Bools, Floats, Ints
from app.records.rows import Rows

Result = dict[str, Any]


class Reason(TypedDict):
    field: str
    value: str | float | None
    effect: float


@dataclass(slots=True)
class Scores:
    rows: Rows
    probability: Floats
    """NaN for a row with no score, whose decision and decile then mean nothing."""
    decision: Bools
    decile: Ints
    base: float | None = None
    reasons: list[list[Reason] | None] | None = None

    def results(self, numbers: Iterable[int]) -> list[Result]:
        """One result a row. `numbers` are the rows' positions in the input."""
        rows = self.rows
        columns = (self.probability.tolist(), self.decision.tolist(), self.decile.tolist())
        results: list[Result] = [
            {"row": row, "id": None, "probability": score, "decision": decision, "decile": decile}
            for row, score, decision, decile in zip(numbers, *columns, strict=True)
        ]
        for name, cells in (rows.ids | rows.extras).items():
            texts = cells.to_list() if isinstance(cells, pl.Series) else cells
            for result, cell in zip(results, texts, strict=True):
                result[name] = cell
        if rows.unscored is not None:
            for row in np.flatnonzero(rows.unscored).tolist():
                results[row] |= {"probability": None, "decision": None, "decile": None}
        for row, reasons in enumerate(self.reasons or ()):
            if reasons is not None:
                results[row] |= {"base_probability": self.base, "reasons": reasons}
        for row, warnings in rows.warnings.items():
            results[row]["warnings"] = warnings
        for row, errors in rows.errors.items():
            known = {key: results[row][key] for key in ("row", "id", *rows.ids)}
            results[row] = known | {"errors": errors}
        return results
