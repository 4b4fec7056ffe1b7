"""Fits one model to one dataset: cross-validate, combine, and refit on every row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy.special import expit, logit

from propensity_core.arrays import Bools, Floats, Ints, Matrix
from propensity_core.memory import release_free_pages
from propensity_core.model.blend import Blend, Combiner
from propensity_core.model.manifest import Entry
from propensity_core.parallel import cores
from training.choices import FitOptions, Progress
from training.dataset import Dataset
from training.encoding.views import Encoding
from training.fitting.calibration import choose_threshold, fit_combiner
from training.fitting.candidates import Candidate, best_variants
from training.fitting.crossval import Trial, cross_validate
from training.fitting.level import levelled, recent_shift
from training.fitting.planning import Plan, make_plan
from training.methods.base import Learner, Sample
from training.validation.metrics import auc
from training.validation.splits import deal_folds

_Truth = tuple[Bools, Floats]
"""A fold's outcomes and weights."""


@dataclass(frozen=True)
class HeldOut:
    """Predictions for rows that no part of their model had seen."""

    rows: Ints
    probability: Floats
    decisions: Bools
    periods: Ints | None = None
    """Where they were judged forward in time: a number for each row's period."""


@dataclass(frozen=True)
class _Choices:
    """All that is settled by looking at held-out rows."""

    stages: list[int]
    shares: Floats
    combiner: Combiner
    threshold: float


@dataclass(frozen=True)
class Fitted:
    encoding: Encoding
    learners: list[Learner[Any]]
    combiner: Combiner
    threshold: float
    leaderboard: list[Entry]
    held_out: HeldOut
    deciles: list[float]
    dealt: Ints
    """Each row's fold."""

    @property
    def folds(self) -> int:
        return len(np.unique(self.dealt))

    def probability(self, values: Matrix) -> Floats:
        """As the libraries compute it."""
        features = (
            self.encoding.features(values, learner.parameters.view) for learner in self.learners
        )
        log_odds = [m.log_odds(shown) for m, shown in zip(self.learners, features, strict=True)]
        return self.combiner.probability(np.array(log_odds))

    def export(self) -> Blend:
        members = [
            m.export().moved(np.array(self.encoding.lines[m.parameters.view]))
            for m in self.learners
        ]
        recipe, moved = self.encoding.builder.pruned(line for m in members for line in m.lines)
        return Blend(recipe, tuple(member.moved(moved) for member in members), self.combiner)


def fit(
    dataset: Dataset,
    options: FitOptions,
    progress: Progress,
    label: str = "",
    plan: Plan | None = None,
) -> Fitted:
    """`label` says in the progress which rows these are."""
    dataset = levelled(dataset)
    plan = plan or make_plan(dataset, options)
    dealt = deal_folds(dataset.outcomes, dataset.groups, plan.folds, options.seed)
    tests = [np.flatnonzero(dealt == fold) for fold in np.unique(dealt)]
    truths = [(dataset.outcomes[test], dataset.row_weights[test]) for test in tests]
    folds = range(len(tests))
    progress.start(f"Cross-validating{label}", len(tests) * len(plan.candidates))
    trials = cross_validate(dataset, plan.candidates, tests, options.seed, progress)

    def judge(fold: int) -> tuple[Floats, Bools]:
        """Score a fold by choices that were made on the other folds alone."""
        others = [other for other in folds if other != fold]
        choices = _choose(trials, truths, others, plan, options)
        probability = choices.combiner.probability(_log_odds(trials, choices.stages, [fold]))
        return probability, probability >= choices.threshold

    progress.start(f"Blending and calibrating{label}")
    judged = Parallel(cores(), prefer="threads")(delayed(judge)(fold) for fold in folds)
    held_out = HeldOut(np.concatenate(tests), *map(np.concatenate, zip(*judged, strict=True)))
    choices = _choose(trials, truths, folds, plan, options)

    chosen = np.flatnonzero(choices.shares).tolist()
    progress.start(f"Refitting{label or ' on all rows'}", len(chosen))
    release_free_pages()
    encoding = Encoding(
        dataset, {trials[i].candidate.parameters.view for i in chosen}, options.seed
    )
    learners = []
    for learner in Parallel(cores(), prefer="threads", return_as="generator", batch_size=1)(
        delayed(_refit)(
            trials[index].candidate, choices.stages[index], encoding, dataset, options.seed
        )
        for index in chosen
    ):
        learners.append(learner)
        progress.advance()
    combiner = replace(choices.combiner, weights=choices.combiner.weights[chosen])
    log_odds, rows = logit(held_out.probability), held_out.rows
    shift = 0.0
    if dataset.level is not None and dataset.times is not None:
        shift = recent_shift(log_odds, dataset.outcomes[rows], dataset.times[rows], dataset.delay)
    return Fitted(
        encoding,
        learners,
        combiner.shifted(shift),
        choices.threshold,
        _leaderboard(trials, truths, choices),
        held_out,
        deciles_of(expit(log_odds + shift), dataset.row_weights[rows]),
        dealt,
    )


def deciles_of(probability: Floats, weights: Floats | None = None) -> list[float]:
    """The nine scores that cut a population into tenths."""
    tenths = np.arange(1, 10) / 10
    return list(np.quantile(probability, tenths, weights=weights, method="inverted_cdf").tolist())


def _choose(
    trials: list[Trial], truths: list[_Truth], folds: Sequence[int], plan: Plan, options: FitOptions
) -> _Choices:
    outcomes = np.concatenate([truths[fold][0] for fold in folds])
    importance = np.concatenate([truths[fold][1] for fold in folds])
    stages = [trial.best_stage(folds) for trial in trials]
    log_odds = _log_odds(trials, stages, folds)
    entrants = best_variants([trial.candidate for trial in trials], log_odds, outcomes)
    costs = np.array([trials[index].microseconds(stages[index]) for index in entrants])
    fitted, fitted_shares = fit_combiner(
        log_odds[entrants], outcomes, importance, costs, plan.most_cost
    )
    weights, shares = np.zeros((2, len(trials)))
    weights[entrants], shares[entrants] = fitted.weights, fitted_shares
    combiner = Combiner(weights, fitted.knots, fitted.heights)
    threshold = choose_threshold(outcomes, combiner.probability(log_odds), importance, options)
    return _Choices(stages, shares, combiner, threshold)


def _log_odds(trials: list[Trial], stages: list[int], folds: Sequence[int]) -> Floats:
    return np.array([t.log_odds(stage, folds) for t, stage in zip(trials, stages, strict=True)])


def _refit(
    candidate: Candidate, stage: int, encoding: Encoding, dataset: Dataset, seed: int
) -> Learner[Any]:
    features = encoding.training_features(candidate.parameters.view)
    learner = candidate.learner(candidate.parameters, Sample.of(dataset, features), seed)
    learner.grow(candidate.learner.refit_rounds(candidate.parameters, stage))
    return learner


def _leaderboard(trials: list[Trial], truths: list[_Truth], choices: _Choices) -> list[Entry]:
    entries = []
    for trial, stage, share in zip(trials, choices.stages, choices.shares, strict=True):
        candidate = trial.candidate
        areas = [
            auc(truth, trial.log_odds(stage, [fold]), weights)
            for fold, (truth, weights) in enumerate(truths)
        ]
        rounds = candidate.learner.refit_rounds(candidate.parameters, stage)
        entries.append(
            Entry(
                name=candidate.name,
                auc=float(np.mean(areas)),
                spread=float(np.std(areas)),
                weight=share,
                parameters=candidate.parameters.model_dump(mode="json") | {"rounds": rounds},
            )
        )
    return sorted(entries, key=lambda entry: -entry.auc)
