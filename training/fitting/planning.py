"""Chooses the candidates and the number of folds that suit a table and a time budget.

The plan follows from the table's shape and never from the clock, so one seed gives one model.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from propensity_core.errors import InputError, listed
from training.choices import FitOptions
from training.dataset import Dataset
from training.fitting.candidates import Candidate, variants
from training.fitting.portfolio import portfolio
from training.methods.base import Hyperparameters, learners

_BAGGING = ("logistic", "forest", "lightgbm", "xgboost")
_ESSENTIAL = 3
"""The first of the portfolio, which give nearly all of its accuracy."""
_AMPLE_A_ROOT = 0.03
_MOST_AMPLE = 42.0
"""Seconds: for the square root of the cells, and in all.

More folds, more candidates and finer steps add too little to be worth a longer wait.
"""
_SERVING_MICROSECONDS = 3.0
_SPEED_UP = 1.5
"""Of two cores over one, as some steps run alone."""
_TABLE_BUDGET = 80.0
_LOG_BUDGET = 60.0
"""A log is fitted twice, and its features take time too."""
_TUNING_BUDGET = 300.0
_MOST_VARIANTS = 15
_START_SECONDS = 3.0
_SECONDS_A_CELL = 1.2e-6
"""What imports, reading, the report and the export take out of a time budget."""
_PLANNED_SHARE = 0.8
"""Of the rest, since a fit may take longer than its estimate."""


@dataclass(frozen=True)
class Plan:
    candidates: list[Candidate]
    folds: int
    most_cost: float | None
    """What the served members may cost, in microseconds a row. None keeps them all."""

    def seconds(self, dataset: Dataset) -> float:
        """Roughly how long its folds and its refit take on two cores."""
        fields, fold_rows = len(dataset.values), len(dataset) - len(dataset) // self.folds
        fold, refit = (
            [c.learner.seconds(c.parameters, rows, fields) for c in self.candidates]
            for rows in (fold_rows, len(dataset))
        )
        encoding = 0.1 + 1e-6 * dataset.values.size
        folds = (encoding * (self.folds - 1) + sum(fold) * self.folds) / _SPEED_UP
        return folds + encoding + max(sum(refit) / _SPEED_UP, *refit)

    def changed(self, changes: Callable[[Hyperparameters], Mapping[str, object]]) -> "Plan":
        """With the changes that each candidate's parameters call for."""
        changed = [c.changed(**changes(c.parameters)) for c in self.candidates]
        return replace(self, candidates=changed)

    def cut_to(self, seconds: float, dataset: Dataset, keep: int) -> "Plan":
        """Without as many of its last candidates as need be, if it may drop any."""
        if not self.most_cost or len(self.candidates) <= keep or self.seconds(dataset) <= seconds:
            return self
        return replace(self, candidates=self.candidates[:-1]).cut_to(seconds, dataset, keep)


def check_method(options: FitOptions) -> None:
    """Refuse a wrong method or parameter before any data is read."""
    singles = sorted(learners())
    if options.method not in (methods := ["auto", "bagging", *singles]):
        raise InputError(f"there is no method {options.method!r}, only {listed(methods)}")
    if options.method in singles:
        Candidate.of(options.method, **options.parameters)
    elif options.parameters:
        raise InputError(f"parameters belong to one method: choose among {listed(singles)}")


def for_fitting(dataset: Dataset, options: FitOptions) -> FitOptions:
    """With the part of a run's time budget that its fits may plan to take."""
    if not options.time_budget:
        return options
    left = options.time_budget - _START_SECONDS - _SECONDS_A_CELL * dataset.values.size
    return replace(options, time_budget=max(_PLANNED_SHARE * left, 0.1))


def budget_for(dataset: Dataset, options: FitOptions) -> float:
    """The seconds that one fit may plan to take."""
    usual = _LOG_BUDGET if dataset.log else _TABLE_BUDGET
    return options.time_budget or (_TUNING_BUDGET if options.tune else usual)


def make_plan(dataset: Dataset, options: FitOptions) -> Plan:
    """The largest plan that fits the budget."""
    rarer = int(min(dataset.outcomes.sum(), (~dataset.outcomes).sum()))
    if options.folds and options.folds > rarer:
        raise InputError(
            f"`folds={options.folds}` is more than the {rarer} rows of the rarer class"
        )
    budget = ample = budget_for(dataset, options)
    if options.method == "auto":
        plan = Plan(portfolio(dataset), 5, _SERVING_MICROSECONDS)
        if not (options.time_budget or options.tune):
            cells = len(np.unique(dataset.groups)) * len(dataset.values)
            ample = min(_AMPLE_A_ROOT * cells**0.5, _MOST_AMPLE)
    else:
        names = _BAGGING if options.method == "bagging" else [options.method]
        plan = Plan([Candidate.of(name) for name in names], 5, None)

    def hastened(haste: int) -> Plan:
        return replace(plan, candidates=finest[: len(plan.candidates)]).changed(
            lambda parameters: parameters.hastened(haste) | options.parameters
        )

    # Give up folds first, then the finest steps, then the candidates that add least.
    finest = plan.candidates
    for folds in (5, 4, 3):
        plan = replace(hastened(1), folds=options.folds or folds)
        if plan.seconds(dataset) <= ample / 2:
            break
    for haste, seconds in ((2, ample), (3, budget), (4, budget)):
        if plan.seconds(dataset) > seconds:
            plan = hastened(haste).cut_to(ample, dataset, keep=_ESSENTIAL)
    plan = plan.cut_to(budget, dataset, keep=1)
    if plan.seconds(dataset) > budget:
        plan = replace(plan, folds=options.folds or 2)
    if options.tune:
        count = min(max(int(budget / plan.seconds(dataset)) - 1, 1), _MOST_VARIANTS)
        fixed = set(options.parameters)
        tried = [v for c in plan.candidates for v in variants(c, count, fixed, options.seed)]
        plan = replace(plan, candidates=plan.candidates + tried)
    if options.time_budget:
        # How long the held-out loss will go on falling cannot be foreseen, so it gets a limit.
        slack = max(budget / plan.seconds(dataset), 1)
        plan = plan.changed(lambda parameters: parameters.limited(slack) | options.parameters)
    return plan
