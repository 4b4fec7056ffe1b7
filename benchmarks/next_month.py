"""Whether scores hold: refresh on all earlier rows, then score the next ones, again and again."""

from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.metrics import log_loss, roc_auc_score

import propensity
from benchmarks import harness
from benchmarks.accuracy import plain_features
from benchmarks.churn_logs import LOGS, Split
from benchmarks.tables import TABLES

_BLOCK, _BLOCKS = 2000, 7
_MONTH = 30


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--method", default="lightgbm")
    parser.add_argument("--only", choices=["uci", "logs"])
    parser.add_argument("--back", type=int, default=0, help="tune with 7 or more, never with 0")
    chosen = parser.parse_args()
    if chosen.only != "logs":
        _replay_blocks(chosen.data, chosen.method, chosen.back)
    if chosen.only != "uci":
        harness.print_header("Log", "Months", "AUC", "Promised", "Error in level", "Trained once")
        for name in LOGS:
            _replay_log(name, chosen.data, chosen.method)


def _replay_blocks(data: Path, method: str, back: int) -> None:
    table = TABLES["uci"]
    rows = table.read(data)
    features, outcomes = plain_features(table, rows), table.outcomes(rows)
    end = len(rows) - back * _BLOCK
    figures: dict[str, list[list[float]]] = {}
    promised, once = [], None
    with harness.scratch() as folder:
        for start in range(end - _BLOCKS * _BLOCK, end, _BLOCK):
            block = slice(start, start + _BLOCK)
            again = LGBMClassifier(verbose=-1).fit(features[:start], outcomes[:start])
            if once is None:
                once = again
                options = {"method": method, "force": True, "artifacts": folder}
                model = propensity.train("bank", rows[:start], **options)
            else:
                model = propensity.refresh("bank", rows[:start], artifacts=folder)
            promised.append(model.metrics.auc)
            ours = model.predict(rows[block], unknown="score", allow_drift=True).probability
            for name, chances in {
                "LightGBM, trained once": once.predict_proba(features[block])[:, 1],
                "LightGBM, retrained for each block": again.predict_proba(features[block])[:, 1],
                "propensity, refreshed": ours,
            }.items():
                figures.setdefault(name, []).append(_figures(outcomes[block], chances))
            shown = (f"{figure:.3f}" for figure in [*figures[name][-1], promised[-1]])
            print(start, *shown, *model.notes[-2:], flush=True)
    harness.print_header("", "AUC in a block", "Error in level", "Log loss")
    for name, found in figures.items():
        harness.print_row(name, *(f"{mean:.3f}" for mean in np.mean(found, axis=0)))
    print(f"\nThe promised AUC averaged {np.mean(promised):.3f}.")


def _figures(outcomes: pd.Series, chances: np.ndarray) -> list[float]:
    level_error = abs(chances.mean() - outcomes.mean())
    return [roc_auc_score(outcomes, chances), level_error, log_loss(outcomes, chances)]


def _replay_log(name: str, data: Path, method: str) -> None:
    """From the first day that has four horizons behind it, to the last whose outcomes are known."""
    split = Split.read(name, data)
    public, cells, days = split.public, split.cells, split.days
    cutoffs = range(days.max() - public.horizon, days.min() + 4 * public.horizon - 2, -_MONTH)
    figures, once = [], None
    with harness.scratch() as folder:
        for cutoff in sorted(cutoffs):
            known, day = cells[days <= cutoff], str(np.datetime64(cutoff, "D"))
            if once is None:
                options = {"events": True, "horizon": public.horizon, "method": method}
                model = once = propensity.train(
                    "churn", known, **options, force=True, artifacts=folder
                )
            else:
                model = propensity.refresh("churn", known, artifacts=folder)
            real, stale = (each.evaluate(cells, as_of=day) for each in (model, once))
            figures.append([real.auc, model.metrics.auc, real.level_error, stale.level_error])
            print(day, *(f"{figure:.3f}" for figure in figures[-1]), *model.notes[-2:], flush=True)
    harness.print_row(name, len(figures), *(f"{mean:.3f}" for mean in np.mean(figures, axis=0)))


if __name__ == "__main__":
    main()
