"""The features that each kind of learner is shown, fitted on training rows alone."""

from collections.abc import Collection
from enum import StrEnum
from itertools import pairwise

import numpy as np
from scipy.special import expit, ndtri

from propensity_core.arrays import Matrix
from propensity_core.errors import InputError
from propensity_core.model.recipe import Operation
from propensity_core.schema.fields import CategoryField, Field
from propensity_core.text.words import word_key
from training.dataset import Dataset, PointTable
from training.encoding.builder import RecipeBuilder
from training.encoding.interactions import add_pairs, fit_pilot
from training.encoding.rates import Rates
from training.validation.splits import deal_folds

_EMPTY_CODE = -2.0
_ONE_HOT_VALUES = 32
_INNER_FOLDS = 10
_SCALE_KNOTS = 16
_RAMPS = 6
_MOST_RAMPED = 40
_LEAST_VALUE_GAIN = 8.0
_MOST_VALUE_RATES = 3
_ROWS_AT_ONCE = 8192


class View(StrEnum):
    TREES = "trees"
    """One ordered line a field."""
    SCALED = "scaled"
    """One-hot categories, and numbers spread like a normal distribution."""
    CURVED = "curved"
    """Those, and each number cut into ramps, so that a linear model can bend."""
    SEQUENCE = "sequence"
    """The measures of each step of a log as they are, and then all of `SCALED`."""


class Encoding:
    def __init__(self, dataset: Dataset, views: Collection[View], seed: int) -> None:
        if View.SEQUENCE in views and not dataset.steps:
            raise InputError(
                "this method reads a sequence of activity, so it needs a churn log, with "
                "`events=True` and `horizon=DAYS`; for other data choose another `method`"
            )
        self.builder = RecipeBuilder(dataset.values)
        self.lines: dict[View, list[int]] = {view: [] for view in View}
        self._outcomes = dataset.outcomes
        self._folds = deal_folds(dataset.outcomes, dataset.groups, _INNER_FOLDS, seed)
        rate = dataset.outcomes.mean() if dataset.level is None else expit(dataset.level)
        self._prior = np.full(len(dataset), rate).clip(1e-4, 1 - 1e-4)
        self._numbers: list[int] = []

        for line, field in enumerate(dataset.schema.fields):
            if isinstance(field, CategoryField):
                self._add_category(line, field)
            elif line not in dataset.steps:
                self._add_number(line, field)
        for table in dataset.point_tables:
            self._add_points(table, dataset.schema.fields)

        pilot = fit_pilot(
            self.builder, self.lines[View.TREES], self._outcomes, self._folds, dataset.level
        )
        leading = sorted(self._numbers, key=lambda line: -pilot.importance[line])
        pairs = add_pairs(self.builder, self._numbers, self._outcomes, pilot)
        self.lines[View.TREES] += pairs
        self._add_value_rates(leading[:12], pilot.expected)
        if set(views) - {View.TREES}:
            for place, line in enumerate(pairs + leading):
                self._add_scaled(line, ramps=View.CURVED in views and place < _MOST_RAMPED)
        steps = [self.builder.add(Operation.FILL, line) for line in dataset.steps]
        self.lines[View.SEQUENCE] = steps + self.lines[View.SCALED]
        self.recipe = self.builder.recipe()

    def training_features(self, view: View) -> Matrix:
        """One row per customer. Trees read it by columns and networks by rows, with no copy."""
        lines = [self.builder.lines[line] for line in self.lines[view]]
        return np.stack(lines).T if view == View.TREES else np.stack(lines, axis=1)

    def features(self, values: Matrix, view: View) -> Matrix:
        """For any rows. A part at a time, as the recipe has many more lines than a view."""
        features = np.empty((len(self.lines[view]), values.shape[1]), np.float32)
        for start in range(0, values.shape[1], _ROWS_AT_ONCE):
            part = np.ascontiguousarray(values[:, start : start + _ROWS_AT_ONCE])
            features[:, start : start + _ROWS_AT_ONCE] = self.recipe.apply(part)[self.lines[view]]
        return features.T

    def _show(self, line: int, *views: View) -> None:
        for view in views or View:
            self.lines[view].append(line)

    def _add_number(self, line: int, field: Field) -> None:
        filled = self.builder.add(Operation.FILL, line, constant=field.typical)
        self._numbers.append(filled)
        self._show(filled, View.TREES)
        if field.optional:
            self._show(self.builder.add(Operation.IS_EMPTY, line))

    def _add_category(self, line: int, field: CategoryField) -> None:
        add = self.builder.add
        code = add(Operation.FILL, line, constant=_EMPTY_CODE if field.optional else field.typical)
        rates = Rates(self.builder.lines[code], self._outcomes, self._folds, self._prior)
        if len(rates.keys) <= _ONE_HOT_VALUES:
            # Few values, each with many rows: their order by rate can hardly leak a row's outcome.
            ordered = add(Operation.LOOKUP, code, keys=rates.keys, outputs=rates.shifts)
            self._show(ordered, View.TREES)
            common = rates.keys
        else:
            self._show(rates.add_to(self.builder, code))
            share = np.log(rates.counts) / np.log(len(self._outcomes))
            self._show(add(Operation.LOOKUP, code, keys=rates.keys, outputs=share))
            common = rates.keys[rates.counts > len(self._outcomes) / _ONE_HOT_VALUES]
        for key in common[1:] if len(rates.keys) == 2 else common:
            self._show(add(Operation.EQUALS, code, constant=key), View.SCALED, View.CURVED)

    def _add_points(self, table: PointTable, fields: tuple[Field, ...]) -> None:
        """Only where the file has all of the score's fields, in words that the score knows."""
        parts = []
        for line, field in enumerate(fields):
            if isinstance(field, CategoryField) and (points := table.get(word_key(field.name))):
                given = [points.get(word_key(value)) for value in field.values]
                if any(given):
                    usual = points["unknown"]
                    parts.append((line, field, [usual if p is None else p for p in given], usual))
        if len(parts) < len(table):
            return
        total = None
        for line, field, outputs, usual in parts:
            empty = _EMPTY_CODE if field.optional else field.typical
            code = self.builder.add(Operation.FILL, line, constant=empty)
            part = self.builder.add(
                Operation.LOOKUP, code, constant=usual, keys=range(len(outputs)), outputs=outputs
            )
            total = part if total is None else self.builder.add(Operation.SUM, total, part)
        if total is not None:
            self._numbers.append(total)
            self._show(total, View.TREES)

    def _add_value_rates(self, numbers: list[int], expected: np.ndarray) -> None:
        """Treat as categories the numbers whose exact values matter beyond their order."""
        found = []
        for line in numbers:
            if 2 < len(np.unique(self.builder.lines[line])) < len(expected) / 5:
                rates = Rates(self.builder.lines[line], self._outcomes, self._folds, expected)
                if rates.gain > _LEAST_VALUE_GAIN:
                    found.append((rates, line))
        for rates, line in sorted(found, key=lambda pair: -pair[0].gain)[:_MOST_VALUE_RATES]:
            self._show(rates.add_to(self.builder, line))

    def _add_scaled(self, line: int, *, ramps: bool) -> None:
        ordered = np.sort(self.builder.lines[line])
        if ordered[0] == ordered[-1]:
            return
        shares = np.r_[0, 0.002, 0.01, 0.03, np.arange(1, _SCALE_KNOTS) / _SCALE_KNOTS]
        places = (np.r_[shares, 1 - shares[:4]] * (len(ordered) - 1)).astype(int)
        knots = np.unique(ordered[places])
        middle = (ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")) / 2
        heights = ndtri((middle / len(ordered)).clip(0.001, 0.999))
        curve = self.builder.add(Operation.CURVE, line, keys=knots, outputs=heights)
        self._show(curve, View.SCALED, View.CURVED)
        if ramps and len(knots) > 2:
            ends = knots[np.unique(np.linspace(0, len(knots) - 1, _RAMPS + 1).round().astype(int))]
            for low, high in pairwise(ends):
                ramp = self.builder.add(Operation.CURVE, line, keys=[low, high], outputs=[0, 1])
                self._show(ramp, View.CURVED)
