"""Returns, revenue and waits of every customer, beside BG/NBD, Gamma-Gamma and a Weibull model."""

import numpy as np
from sklearn.metrics import brier_score_loss, roc_auc_score

from benchmarks import churn_logs, harness
from benchmarks.churn_logs import LOGS, Split, Trained
from benchmarks.peers.churn_models import BgNbd, Weibull

_SPANS = (0.25, 0.5, 1, 2)
_SHOPS = ("CDNOW", "Online Retail")


def main() -> None:
    parser = churn_logs.arguments(__doc__)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--only", choices=["revenue", "spans"])
    chosen = parser.parse_args()

    def trained(name: str, further: int) -> Trained:
        split = Split.read(name, chosen.data, chosen.back + further, chosen.models)
        return split.train(chosen.method, method=chosen.method)

    if chosen.only != "spans":
        shops = [trained(name, 0) for name in _SHOPS]
        _returns(shops)
        _revenue(shops)
    if chosen.only != "revenue":
        # The longest span needs two horizons after the cutoff.
        models = [trained(name, 1) for name in LOGS]
        _spans(models)
        _medians(models)


def _returns(models: list[Trained]) -> None:
    harness.print_header("Log", "State", "Users", "Returned", "Predicted", "AUC", "BG/NBD")
    for model in models:
        split, scores = model.split, model.scores()
        scores["back"] = split.truth.wait <= split.horizon
        scores["peer"] = BgNbd(split.known, split.cutoff).within(split.horizon)
        for state, own in [("all", scores), *scores.groupby("state")]:
            if own.back.nunique() == 1:
                continue
            shares = (f"{own[name].mean():.1%}" for name in ("back", "return_probability"))
            areas = (roc_auc_score(own.back, own[name]) for name in ("return_probability", "peer"))
            harness.print_row(
                split.name, state, f"{len(own):,}", *shares, *(f"{area:.3f}" for area in areas)
            )


def _revenue(models: list[Trained]) -> None:
    harness.print_header("Log", "Revenue in the top tenth", "Peer", "Error of the total", "Peer")
    for model in models:
        split, real = model.split, model.split.truth.spend
        peer = BgNbd(split.known, split.cutoff).spend(split.horizon)
        both = model.scores().expected_spend, peer
        harness.print_row(
            split.name,
            *(f"{real[own.nlargest(len(own) // 10).index].sum() / real.sum():.1%}" for own in both),
            *(f"{own.sum() / real.sum() - 1:+.1%}" for own in both),
        )


def _spans(models: list[Trained]) -> None:
    harness.print_header("Log", "Days", "AUC", "BG/NBD", "Brier", "Weibull")
    figures = []
    for model in models:
        split = model.split
        ranker = BgNbd(split.known, split.cutoff)
        regression = Weibull(split.known, split.cutoff, split.horizon)
        for days in (round(span * split.horizon) for span in _SPANS):
            back, ours = split.truth.wait <= days, model.scores(days).return_probability
            areas = [roc_auc_score(back, own) for own in (ours, ranker.within(days))]
            errors = [brier_score_loss(back, own) for own in (ours, regression.within(days))]
            figures.append(areas + errors)
            harness.print_row(split.name, days, *(f"{figure:.4f}" for figure in figures[-1]))
    harness.print_row("mean", "", *(f"{mean:.4f}" for mean in np.mean(figures, axis=0)))


def _medians(models: list[Trained]) -> None:
    """The mean error in days, beside that of the best constant in hindsight.

    Those seen to return are the ones whose waits were short. So everyone is judged too, with waits
    and medians cut off at the log's end, where a true median does best. The last pair tells
    the model who returns, which is the most that its curves could do for them.
    """
    errors = "Those who return", "Constant", "Everyone", "Constant", "Told who", "Constant"
    harness.print_header("Log", *errors, "Back by their median")
    for model in models:
        split, medians = model.split, model.scores().median_days_to_next_event
        waits, seen = split.truth.wait, split.log.day.max() - split.cutoff
        back = (waits <= seen) & medians.notna()
        pairs = (
            (waits[back], medians[back]),
            (waits.clip(0, seen), medians.fillna(seen).clip(0, seen)),
            (waits[waits <= seen], _medians_given_a_return(model, seen)[waits <= seen]),
        )
        days = [(real - own).abs().mean() for real, ours in pairs for own in (ours, real.median())]
        share = (waits <= medians)[medians <= seen].mean()
        harness.print_row(split.name, *(f"{error:.1f}" for error in days), f"{share:.0%}")


def _medians_given_a_return(model: Trained, seen: int) -> np.ndarray:
    days = np.unique(np.geomspace(1, seen, 10).round().astype(int)).tolist()
    curves = np.array([model.scores(within).return_probability for within in days]).T
    return np.array([np.interp(curve[-1] / 2, curve, days) for curve in curves])


if __name__ == "__main__":
    main()
