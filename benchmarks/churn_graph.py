"""What the call features and the graph add in test AUC, on synthetic and public networks."""

from collections.abc import Iterator

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks import churn_logs, harness
from benchmarks.churn_logs import NETWORKS, PublicLog, Split
from benchmarks.peers.churn_models import BgNbd
from examples.synthetic_network import network_log

_SYNTHETIC = {f"Synthetic, contagion {own}": own for own in ("strong", "weak", "none")}


def main() -> None:
    parser = churn_logs.arguments(__doc__)
    names = [*_SYNTHETIC, *NETWORKS]
    parser.add_argument("--logs", nargs="+", choices=names, default=names)
    parser.add_argument("--method", default="auto")
    chosen = parser.parse_args()
    columns = "BG/NBD", "Own calls", "With the graph", "The graph adds, 95%", "Times alone"
    harness.print_header("Log", "Users", "Churned", *columns)
    for name in chosen.logs:
        if name in _SYNTHETIC:
            cells = network_log(4000, 240, contagion=_SYNTHETIC[name], seed=1).astype(str)
            public = PublicLog("", "", "user_id", "time", {}, 30)
            split = Split(name, cells, public, chosen.back, chosen.models)
        else:
            split = Split.read(name, chosen.data, chosen.back, chosen.models)
        harness.print_row(name, *_compare(split, chosen.method))


def _compare(split: Split, method: str) -> Iterator[str]:
    active = split.truth.active
    churned = (split.truth.wait > split.horizon)[active].to_numpy()

    def ours(label: str, **options: object) -> np.ndarray:
        model = split.train(f"{method}-{label}", method=method, **options)
        return model.scores().probability[active].to_numpy()

    peer = 1 - BgNbd(split.known, split.cutoff).within(split.horizon)[active]
    without, together = ours("calls"), ours("graph", graph=True)
    yield from (f"{len(churned):,}", f"{churned.mean():.0%}")
    yield from (f"{roc_auc_score(churned, chance):.3f}" for chance in (peer, without, together))
    yield churn_logs.gain_interval([churned], [together], [without])
    if "duration" in split.cells:
        plain = ours("times", column={"counterpart": "", "duration": ""})
        yield f"{roc_auc_score(churned, plain):.3f}"


if __name__ == "__main__":
    main()
