"""Fits every candidate on every fold, keeping what each predicts for the rows it did not see."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from propensity_core.arrays import Array, Floats, Ints, Matrix
from propensity_core.memory import release_free_pages
from propensity_core.model.symmetric import SymmetricTrees
from propensity_core.model.trees import Trees
from propensity_core.parallel import run_anywhere
from training.choices import Progress
from training.dataset import Dataset
from training.encoding.views import Encoding, View
from training.fitting.candidates import Candidate
from training.methods.base import Sample
from training.validation.metrics import log_loss

Item = TypeVar("Item")

_OVERSHOOT = 1.4
"""A fold grows this far past its own best stage, in case the other folds choose a later one."""


@dataclass(frozen=True)
class Path:
    """One fit's held-out log-odds and loss after each stage."""

    log_odds: list[Array]
    losses: list[float]
    microseconds: list[float]


@dataclass(frozen=True)
class Trial:
    """One candidate, with a path for each fold."""

    candidate: Candidate
    paths: list[Path]

    def best_stage(self, folds: Sequence[int]) -> int:
        paths = [self.paths[fold] for fold in folds]
        stages = range(max(len(path.losses) for path in paths))
        return min(stages, key=lambda stage: sum(_at(path.losses, stage) for path in paths))

    def log_odds(self, stage: int, folds: Sequence[int]) -> Floats:
        parts = [_at(self.paths[fold].log_odds, stage) for fold in folds]
        return np.concatenate(parts, dtype=float)

    def microseconds(self, stage: int) -> float:
        return max(_at(path.microseconds, stage) for path in self.paths)


def cross_validate(
    dataset: Dataset,
    candidates: Sequence[Candidate],
    tests: Sequence[Ints],
    seed: int,
    progress: Progress,
) -> list[Trial]:
    """`tests` are each fold's rows. The encoding too is fitted afresh without them."""
    views = {candidate.parameters.view for candidate in candidates}

    def jobs() -> Iterator[Callable[[], Path]]:
        for fold, test in enumerate(tests):
            release_free_pages()
            features = _fold_features(dataset, test, views, seed)
            others = np.delete(np.arange(len(dataset)), test)
            for candidate in candidates:
                seen, unseen = features[candidate.parameters.view]
                yield partial(
                    _trace,
                    candidate,
                    Sample.of(dataset, seen, others),
                    Sample.of(dataset, unseen, test),
                    seed + fold,
                )
            del features, seen, unseen  # Or they would stay while the next fold's are made.

    paths = []
    for path in run_anywhere(jobs()):
        paths.append(path)
        progress.advance()
    return [Trial(c, paths[index :: len(candidates)]) for index, c in enumerate(candidates)]


def _fold_features(
    dataset: Dataset, test: Ints, views: set[View], seed: int
) -> dict[View, tuple[Matrix, Matrix]]:
    encoding = Encoding(dataset.subset(np.delete(np.arange(len(dataset)), test)), views, seed)
    unseen = dataset.values[:, test]
    return {v: (encoding.training_features(v), encoding.features(unseen, v)) for v in views}


def _trace(candidate: Candidate, seen: Sample, unseen: Sample, seed: int) -> Path:
    learner = candidate.learner(candidate.parameters, seen, seed, unseen)
    stages = candidate.learner.stages(candidate.parameters)
    log_odds, losses = [], []
    for rounds in stages:
        learner.grow(rounds)
        log_odds.append(learner.held_out_log_odds().astype(np.float32))
        losses.append(
            log_loss(unseen.outcomes, log_odds[-1], 1 if unseen.weights is None else unseen.weights)
        )
        best = stages[int(np.argmin(losses))]
        if rounds >= max(_OVERSHOOT * best, best + learner.patience):
            break
    member = learner.export()
    grown = np.minimum(np.array(stages[: len(losses)]) / learner.rounds, 1)
    cost = member.microseconds() * (
        grown if isinstance(member, Trees | SymmetricTrees) else np.ones(len(grown))
    )
    return Path(log_odds, losses, cost.tolist())


def _at(stages: Sequence[Item], stage: int) -> Item:
    return stages[min(stage, len(stages) - 1)]
