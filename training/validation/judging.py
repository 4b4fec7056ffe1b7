"""Gives a model its figures, from rows that it had not seen: later ones where there is a time."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import rankdata

from propensity_core.arrays import Array, Floats, Ints
from propensity_core.metrics import Period
from propensity_core.model.blend import Blend
from propensity_core.model.manifest import CutoffScore, Metrics
from propensity_core.text.dates import day_of
from training.choices import FitOptions, Progress
from training.dataset import FEWEST_OF_A_CLASS, Dataset, Forward
from training.fitting.ensemble import Fitted, HeldOut, fit
from training.fitting.planning import budget_for
from training.validation.metrics import auc, measure
from training.validation.splits import forward_splits, halves, period_label

_BASELINE_ROWS = 20_000
_JUDGING_FOLDS = 3


@dataclass(frozen=True)
class Judgement:
    """How good a model is."""

    held_out: HeldOut
    metrics: Metrics
    validation: str
    periods: list[Period]
    """Empty unless it was judged forward in time."""
    past: Blend | None = None
    """The model that was fitted at the last origin, if so."""


def fit_and_judge(
    dataset: Dataset, options: FitOptions, progress: Progress
) -> tuple[Fitted, Judgement]:
    """With a time, the whole procedure runs at each origin to be judged, then on every row."""
    splits = forward_splits(dataset)
    if not splits:
        fitted = fit(dataset, options, progress)
        validation = f"{fitted.folds}-fold cross-validation"
        return fitted, verdict_on(
            dataset, fitted.held_out, validation, halves(dataset, options.seed)
        )
    quicker = options.within(1 / 2)
    if splits[1:]:
        # Together, the origins may take as long as the fit that is served.
        share = budget_for(dataset, options) / 2 / len(splits)
        quicker = replace(options, folds=options.folds or _JUDGING_FOLDS, time_budget=share)
    parts = []
    for split in splits:
        past = fit(dataset.subset(split.earlier), quicker, progress, " on earlier rows")
        blend = past.export()
        scores = blend.probability(dataset.subset(split.later).values)
        parts.append((split.later, scores, scores >= past.threshold))
    rows, probability, decisions = map(np.concatenate, zip(*parts, strict=True))
    sizes = [len(split.later) for split in splits]
    periods = (
        np.repeat(np.arange(len(splits)), sizes)
        if dataset.cutoffs is None
        else dataset.cutoffs[rows]
    )
    origins = f", and again at {len(splits) - 1} later origin(s)" if splits[1:] else ""
    held_out = HeldOut(rows, probability, decisions, periods)
    verdict = verdict_on(dataset, held_out, splits[0].description + origins, splits)
    return fit(dataset, options.within(1 / 2), progress), replace(verdict, past=blend)


def verdict_on(
    dataset: Dataset, held_out: HeldOut, validation: str, splits: list[Forward]
) -> Judgement:
    """`splits` are those on which to measure the baseline."""
    rows, probability, periods = held_out.rows, held_out.probability, held_out.periods
    outcomes = dataset.outcomes[rows]
    metrics = measure(outcomes, probability, held_out.decisions, dataset.groups[rows], periods)
    if splits:
        name, scores = _baseline(dataset, splits)
        metrics.baseline = name
        metrics.baseline_auc = measure(
            outcomes, scores[rows], held_out.decisions, None, periods
        ).auc
    each = [] if periods is None else [periods == period for period in np.unique(periods)]
    found = [Period.of(_label(dataset, rows[of]), outcomes[of], probability[of]) for of in each]
    return Judgement(held_out, metrics, validation, found)


def scores_by_cutoff(dataset: Dataset, folded: HeldOut, reported: HeldOut) -> list[CutoffScore]:
    """A log's AUC over the months: forward where there is such a figure, else from the folds."""
    if dataset.cutoffs is None:
        return []
    scores = {}
    for held_out in (folded, reported):
        cutoffs = dataset.cutoffs[held_out.rows]
        for cutoff in np.unique(cutoffs).tolist():
            outcomes = dataset.outcomes[held_out.rows[cutoffs == cutoff]]
            if min(outcomes.sum(), (~outcomes).sum()) >= FEWEST_OF_A_CLASS:
                scores[cutoff] = CutoffScore(
                    cutoff=day_of(cutoff),
                    rows=len(outcomes),
                    rate=outcomes.mean(),
                    auc=auc(outcomes, held_out.probability[cutoffs == cutoff]),
                    forward=held_out is not folded,
                )
    return [scores[cutoff] for cutoff in sorted(scores)]


def _label(dataset: Dataset, rows: Ints) -> str:
    assert dataset.times is not None
    if dataset.timed_by or dataset.log:
        return period_label(dataset.times[rows], in_days=dataset.in_days, of=str(dataset.timed_by))
    return period_label(dataset.times[rows] + 1, in_days=False)


def _baseline(dataset: Dataset, splits: list[Forward]) -> tuple[str, Floats]:
    """Ranking by one field: the task's own choice, or else the best on the earlier rows."""
    fields, scores = dataset.schema.fields, np.zeros(len(dataset))
    named = [line for line, field in enumerate(fields) if field.name == dataset.baseline]
    for split in splits:
        rows = split.earlier[:: 1 + len(split.earlier) // _BASELINE_ROWS]
        if split is splits[0]:
            learnt, tried = rows[::2], rows[1::2]
            line = max(
                named or range(len(fields)),
                key=lambda at: auc(dataset.outcomes[tried], _ranking(dataset, at, learnt, tried)),
            )
        scores[split.later] = _ranking(dataset, line, rows, split.later)
    return fields[line].name, scores


def _ranking(dataset: Dataset, line: int, learnt: Ints, asked: Ints) -> Array:
    """From 0 to 1: a category's outcome rate, or a number's rank in the direction that fits."""
    field, outcomes = dataset.schema.fields[line], dataset.outcomes[learnt]
    known, values = (
        np.nan_to_num(dataset.values[line, r], nan=field.typical) for r in (learnt, asked)
    )
    if field.kind == "category":
        codes, size = known.astype(int) + 1, len(field.values) + 1
        hits, rows = np.bincount(codes, outcomes, size), np.bincount(codes, minlength=size)
        return np.asarray(((hits + 5 * outcomes.mean()) / (rows + 5))[values.astype(int) + 1])
    rising = rankdata(known) @ (outcomes - outcomes.mean()) >= 0
    return np.asarray(rankdata(values if rising else -values) / len(values))
