"""Fits the days to the next event by maximum likelihood, respecting censoring."""

import numpy as np
from scipy.optimize import minimize

from app.arrays import Floats
from app.features.churn.vectors import Vectors
from app.features.churn.waiting import Weibull, inputs_of
from training.churn.examples import Examples

_INPUTS = (
    "days_since_last",
    "tenure",
    "active_days_half_life",
    "active_days_per",
    "events_in_look",
)
_PENALTY = 1.0
_LOG_SHAPES = (-1.5, 2.5)


def fit_weibull(examples: Examples, vectors: Vectors) -> Weibull:
    """A customer who `returned` did so during day `waits`; the others were silent for that long.

    Dropping the silent, or treating the log's end as their return, would shorten every wait.
    """
    waits, returned = examples.waits, examples.returned
    lines = [line for line, name in enumerate(vectors.names) if name.startswith(_INPUTS)]
    inputs = inputs_of(examples.features, lines)
    centre = inputs.mean(axis=0)
    design = np.column_stack([inputs - centre, np.ones(len(inputs))])
    silent_days = np.where(returned, waits - 1, waits)
    log_silent, log_waits = np.log(np.maximum(silent_days, 1)), np.log(waits)

    def loss(point: Floats) -> tuple[float, Floats]:
        shape, log_scale, weights = np.exp(point[-1]), design @ point[:-1], point[:-2]
        # The logarithm of the cumulative hazard, at the silence's end and at the return.
        low = (shape * (log_silent - log_scale)).clip(-60, 60)
        high = (shape * (log_waits - log_scale)).clip(-60, 60)
        before, after = np.exp(low) * (silent_days > 0), np.exp(high)
        during = np.where(returned, after - before, np.inf).clip(1e-30)
        odds = np.exp(-during) / -np.expm1(-during)
        by_low, by_high = before * (1 + odds), -after * odds
        value = (before - np.log(-np.expm1(-during))).sum() + _PENALTY * weights @ weights / 2
        gradient = np.r_[-shape * (by_low + by_high) @ design, by_low @ low + by_high @ high]
        gradient[:-2] += _PENALTY * weights
        return value / len(waits), gradient / len(waits)

    start = np.r_[np.zeros(len(lines)), log_waits.mean(), 0]
    bounds = [(None, None)] * design.shape[1] + [_LOG_SHAPES]
    *weights, intercept, log_shape = minimize(loss, start, jac=True, bounds=bounds).x
    return Weibull(
        lines=lines,
        weights=weights,
        intercept=intercept - centre @ weights,
        shape=np.exp(log_shape),
    )
