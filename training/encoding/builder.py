"""Builds a recipe step by step, computing each step on the training rows as it goes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from propensity_core.arrays import Array, Ints, Matrix
from propensity_core.model.recipe import Operation, Recipe


class _Step(NamedTuple):
    operation: int
    a: int
    b: int
    constant: float
    keys: Array
    outputs: Array


class RecipeBuilder:
    def __init__(self, values: Matrix) -> None:
        self.lines: list[Array] = list(values)
        self._fields = len(values)
        self._steps: list[_Step] = []

    def add(
        self,
        operation: Operation,
        a: int,
        b: int | None = None,
        *,
        constant: float = 0,
        keys: ArrayLike = (),
        outputs: ArrayLike = (),
    ) -> int:
        """Append a step and give its line."""
        table = np.asarray(keys, np.float32), np.asarray(outputs, np.float32)
        step = _Step(operation, a, a if b is None else b, constant, *table)
        line = self.lines[a]
        if operation != Operation.FILL or np.isnan(line).any():
            inputs = np.stack([line, self.lines[step.b]])
            line = _assemble([step._replace(a=0, b=1)]).apply(inputs)[2].copy()
        self.lines.append(line)
        self._steps.append(step)
        return len(self.lines) - 1

    def recipe(self) -> Recipe:
        return _assemble(self._steps)

    def pruned(self, wanted: Iterable[int]) -> tuple[Recipe, Ints]:
        """A recipe of only the steps that the wanted lines need, and where each line went."""
        needed = np.zeros(len(self.lines), bool)
        needed[[*range(self._fields), *wanted]] = True
        steps = list(enumerate(self._steps, self._fields))
        for line, step in reversed(steps):
            needed[[step.a, step.b]] |= needed[line]
        moved = needed.cumsum() - 1
        kept = [s._replace(a=moved[s.a], b=moved[s.b]) for line, s in steps if needed[line]]
        return _assemble(kept), moved


def combined(lines: Matrix, operations: Sequence[Operation]) -> Matrix:
    """The first line with each of the others, by each operation in turn."""
    steps = np.array([(own, 0, b, 0, 0) for b in range(1, len(lines)) for own in operations])
    unused = np.zeros(len(steps), np.float32)
    return Recipe(steps, unused, unused, unused).apply(lines)[len(lines) :]


def _assemble(steps: list[_Step]) -> Recipe:
    ends = np.cumsum([0, *(len(step.keys) for step in steps)])
    rows = [(*step[:3], ends[index], ends[index + 1]) for index, step in enumerate(steps)]
    return Recipe(
        steps=np.array(rows, np.int64).reshape(-1, 5),
        constants=np.array([step.constant for step in steps], np.float32),
        keys=np.concatenate([step.keys for step in steps]),
        outputs=np.concatenate([step.outputs for step in steps]),
    )
