"""Learns what an offer changes for each customer, from a test with a random control group.

A first fit predicts the outcome of everyone, offer or not. A second learns from its cross-fitted
residuals: a row agrees with the offer if it had the outcome with it, or lacked it without, and
weighs as much as it surprised. That makes an R-learner of any method that takes weights. Last, a
small regression keeps as much of the differences between customers as held-out rows bear out.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from propensity_core.arrays import Bools, Floats, Ints, Matrix
from propensity_core.effects import Effect, added_outcomes, campaign_effect, places
from propensity_core.metrics import TOP_SHARE, margin_of_error
from propensity_core.model.blend import Blend, Offer, Shrinkage, uplift_terms
from propensity_core.model.manifest import UpliftMetrics
from training.choices import FitOptions, Progress
from training.dataset import Dataset, Forward, has_both_classes
from training.fitting.calibration import choose_threshold
from training.fitting.candidates import Candidate
from training.fitting.ensemble import Fitted, HeldOut, deciles_of, fit
from training.fitting.planning import Plan
from training.validation.judging import Judgement, verdict_on
from training.validation.splits import deal_folds, forward_splits, halves

_BUDGET = 15.0
"""Of the first fit. A finer one would hardly change the residuals."""
_FOLDS = 5
_STEPS = 20
_MANY_ROWS = 200_000
_SLOPE_SPREADS = np.array([0.7, 0.7, 0.7])
"""How far from 0 the slope of each of `uplift_terms` is expected to lie."""
_LEAST_KEPT = 0.05
"""Of the differences. Even where none is proven, the best guess at an order is kept."""


@dataclass(frozen=True)
class HeldOutUplift:
    """Uplift for rows that no part of its model had seen, in both groups."""

    rows: Ints
    pooled: Floats
    """The probability, offer or not."""
    probability: Floats
    decisions: Bools
    uplift: Floats


@dataclass(frozen=True)
class FittedUplift(Fitted):
    """The first fit, with what turns it into an uplift and a probability without the offer."""

    agreement: Fitted
    shrinkage: Shrinkage
    judged: HeldOutUplift

    def probability(self, values: Matrix) -> Floats:
        """As the libraries compute it. It depends on every part, so the export check covers all."""
        pooled = super().probability(values)
        return self.shrinkage.split(pooled, self.agreement.probability(values))[0]

    def export(self) -> Blend:
        """As plain arrays."""
        return replace(super().export(), offer=Offer(self.agreement.export(), self.shrinkage))


def fit_uplift(
    dataset: Dataset, options: FitOptions, progress: Progress, label: str = ""
) -> FittedUplift:
    """`label` says in the progress which rows these are."""
    assert dataset.treated is not None
    outcomes, treated = dataset.outcomes, dataset.treated
    options = options.within(1 / 2)
    budget = options.time_budget or (None if options.tune else _BUDGET)
    pooled = fit(dataset, replace(options, time_budget=budget), progress, label)
    expected = _in_order(pooled.held_out)
    surprise = (outcomes - expected) * (treated - treated.mean())
    # At four times their size, the weights tell a penalty as much as ordinary rows do.
    residuals = replace(dataset, outcomes=surprise > 0, weights=4 * np.abs(surprise), times=None)
    agreement = fit(residuals, options, progress, f" the effect{label}", _plan(dataset, options))
    agreeing = _at_one_level(_in_order(agreement.held_out), agreement.dealt)
    terms, effects = uplift_terms(expected, agreeing), _own_effects(outcomes, treated, expected)

    def shrunk(rows: Bools) -> Shrinkage:
        slopes = _slopes(terms[:, rows], effects[rows], expected[rows])
        offered, average = np.array(treated.mean()), np.array(effects.mean())
        return Shrinkage(offered, average, terms.mean(axis=1), slopes)

    def threshold(probability: Floats, rows: Bools) -> float:
        rows = rows & ~treated
        return choose_threshold(outcomes[rows], probability[rows], np.ones(rows.sum()), options)

    folds = deal_folds(outcomes, dataset.groups, _FOLDS, options.seed)
    probability, uplift = np.empty((2, len(dataset)))
    decisions, everyone = np.empty(len(dataset), bool), np.ones(len(dataset), bool)
    for test in (folds == fold for fold in np.unique(folds)):
        without, change = shrunk(~test).split(expected, agreeing)
        probability[test], uplift[test] = without[test], change[test]
        decisions[test] = without[test] >= threshold(without, ~test)
    judged = HeldOutUplift(np.arange(len(dataset)), expected, probability, decisions, uplift)
    final = replace(
        pooled, threshold=threshold(probability, everyone), deciles=deciles_of(probability)
    )
    return FittedUplift(
        **vars(final),
        agreement=agreement,
        shrinkage=shrunk(everyone),
        judged=judged,
    )


def fit_and_judge_uplift(
    dataset: Dataset, options: FitOptions, progress: Progress
) -> tuple[FittedUplift, Judgement]:
    """The verdict is on the probability, and so on the control group's rows alone."""
    assert dataset.treated is not None
    control = ~dataset.treated
    forward = _forward_split(dataset, control)
    options = options.within(1 / 2 if forward else 1)
    fitted = fit_uplift(dataset, options, progress)
    validation = f"{fitted.folds}-fold cross-validation"
    splits = [forward] if forward else halves(dataset, options.seed)
    if forward:
        past = fit_uplift(dataset.subset(forward.earlier), options, progress, " on earlier rows")
        probability, uplift = past.export().with_uplift(dataset.subset(forward.later).values)
        pooled, decisions = (
            probability + past.shrinkage.offered * uplift,
            probability >= past.threshold,
        )
        later = HeldOutUplift(forward.later, pooled, probability, decisions, uplift)
        fitted, validation = replace(fitted, judged=later), forward.description
    judged = fitted.judged
    own = control[judged.rows]
    periods = np.zeros(own.sum(), int) if forward else None
    held_out = HeldOut(judged.rows[own], judged.probability[own], judged.decisions[own], periods)
    return fitted, verdict_on(dataset, held_out, validation, splits)


def measure_uplift(dataset: Dataset, judged: HeldOutUplift, *, lowers: bool) -> UpliftMetrics:
    """The average effect is that of all rows, since it needs no model."""
    assert dataset.treatment is not None
    assert dataset.treated is not None
    rows, sign = judged.rows, -1 if lowers else 1
    outcomes, treated, groups = dataset.outcomes[rows], dataset.treated[rows], dataset.groups[rows]
    benefit = sign * judged.uplift
    depth = (places(benefit) + 0.5) / len(rows)
    steps = np.array_split(-np.sort(-benefit), _STEPS)
    added = sign * added_outcomes(outcomes, treated, benefit, np.linspace(0, 1, _STEPS + 1))
    effects = sign * _own_effects(outcomes, treated, judged.pooled)
    parts = (0.5 - depth) * (effects - effects.mean())
    area, top = float(parts.mean()), depth < TOP_SHARE
    margin = margin_of_error((parts - area) / len(rows), groups)
    if len(rows) == len(dataset):
        # Across folds, each row also helped to rank the others, which can double the variance.
        margin *= 2**0.5
    return UpliftMetrics(
        treatment=dataset.treatment,
        lowers=lowers,
        average=Effect.of(dataset.outcomes, dataset.treated, dataset.groups),
        top_fifth=Effect.of(outcomes[top], treated[top], groups[top]),
        area=area,
        area_low=area - margin,
        area_high=area + margin,
        deciles=campaign_effect(outcomes, treated, benefit, groups).deciles,
        added=added.tolist(),
        promised=[step.mean() for step in steps],
    )


def _forward_split(dataset: Dataset, control: Bools) -> Forward | None:
    """One origin for all the later rows, as an effect needs many more of them than an AUC does."""
    if not (splits := forward_splits(dataset)):
        return None
    split = replace(splits[0], later=np.concatenate([each.later for each in splits]))
    parts = (
        rows[side[rows]] for rows in (split.earlier, split.later) for side in (control, ~control)
    )
    enough = all(has_both_classes(dataset.outcomes[rows], dataset.groups[rows]) for rows in parts)
    return split if enough else None


def _plan(dataset: Dataset, options: FitOptions) -> Plan:
    """An effect is a faint signal, so these are all stiffer than the methods for an outcome."""
    haste = 1 + min(len(dataset) // _MANY_ROWS, 3)
    stiff = {"leaves": 3, "rate": 0.08 * haste, "penalty": 30, "leaf_rows": 100, "feature_share": 1}
    candidates = [
        Candidate.of("lightgbm-shallow", row_share=1, **stiff),
        Candidate.of("lightgbm-random", random_cuts=True, **stiff),
        Candidate.of("logistic"),
    ]
    plan = Plan(candidates, options.folds or (_FOLDS if haste == 1 else 3), None)
    while (
        not options.folds
        and plan.folds > 2
        and plan.seconds(dataset) > (options.time_budget or np.inf)
    ):
        plan = replace(plan, folds=plan.folds - 1)
    return plan


def _in_order(held_out: HeldOut) -> Floats:
    return held_out.probability[held_out.rows.argsort()]


def _at_one_level(probability: Floats, folds: Ints) -> Floats:
    """A fold's model is high where the fold itself is low, which would hide a faint signal."""
    log_odds = logit(probability)
    levels = np.bincount(folds, log_odds) / np.bincount(folds).clip(1)
    return np.asarray(expit(log_odds - levels[folds] + log_odds.mean()))


def _own_effects(outcomes: Bools, treated: Bools, expected: Floats) -> Floats:
    """A very noisy but unbiased estimate of each row's effect."""
    share = treated.mean()
    return np.asarray((outcomes - expected) * (treated - share) / (share * (1 - share)))


def _slopes(terms: Floats, effects: Floats, expected: Floats) -> Floats:
    """A ridge regression, shrunk further as James and Stein do by how little it explains."""
    noise = expected * (1 - expected)
    weights = 1 / (noise + noise.mean())
    terms = terms - np.average(terms, axis=1, weights=weights)[:, None]
    effects = effects - np.average(effects, weights=weights)
    weights /= (weights * effects**2).mean()
    information = (terms * weights) @ terms.T
    penalised, evidence = information + np.diag(_SLOPE_SPREADS**-2), terms @ (weights * effects)
    slopes = np.linalg.solve(penalised, evidence)
    if slopes[0] < 0:
        # The learners are never trusted in reverse.
        slopes = np.r_[0, np.linalg.solve(penalised[1:, 1:], evidence[1:])]
    by_chance = np.trace(np.linalg.solve(penalised, information))
    return np.asarray(slopes * max(1 - by_chance / max(slopes @ evidence, 1e-9), _LEAST_KEPT))
