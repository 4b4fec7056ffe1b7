"""Test AUC on public event logs, beside LightGBM on four features and a BG/NBD model."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks import churn_logs, harness
from benchmarks.churn_logs import LOGS, Split
from benchmarks.peers import churn_models

METHODS = {
    "auto": {},
    "deep": {"method": "deep"},
    "pretrained": {"method": "deep", "pretrain": True},
    "wtte": {"method": "wtte"},
}


def main() -> None:
    parser = churn_logs.arguments(__doc__)
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=list(LOGS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    chosen = parser.parse_args()
    peers = "LightGBM, one cutoff", "LightGBM, rolling", "BG/NBD"
    extras = "Churned", "Predicted", "Processor seconds"
    harness.print_header("Log", "Users", *peers, *chosen.methods, *extras)
    splits = (Split.read(name, chosen.data, chosen.back, chosen.models) for name in chosen.logs)
    areas, truths, scores = zip(*(_compare(split, chosen.methods) for split in splits), strict=True)
    harness.print_row("mean", "", *(f"{mean:.3f}" for mean in np.mean(areas, axis=0)), *[""] * 3)
    by_method = dict(zip(chosen.methods, zip(*scores, strict=True), strict=True))
    if deep := by_method.pop("deep", None):
        for method, own in by_method.items():
            print(f"\n{method} less deep, 95%:", churn_logs.gain_interval(truths, own, deep))


def _compare(split: Split, methods: Sequence[str]) -> tuple[list[float], pd.Series, list]:
    """The AUCs, the truth and our scores. The predicted share is the first method's."""
    churned = split.truth.query("active").wait > split.horizon
    models = [split.train(method, **METHODS[method]) for method in methods]
    ours = [model.scores().probability for model in models]
    chances = [
        churn_models.baseline(split.known, split.cutoff, split.horizon, rolling=False),
        churn_models.baseline(split.known, split.cutoff, split.horizon, rolling=True),
        1 - churn_models.BgNbd(split.known, split.cutoff).within(split.horizon),
        *ours,
    ]
    areas = [roc_auc_score(churned, chance[churned.index]) for chance in chances]
    harness.print_row(
        split.name,
        f"{len(churned):,}",
        *(f"{area:.3f}" for area in areas),
        f"{churned.mean():.0%}",
        f"{ours[0].mean():.0%}",
        ", ".join(f"{model.seconds:.0f}" for model in models),
    )
    return areas, churned, [chance[churned.index] for chance in ours]


if __name__ == "__main__":
    main()
