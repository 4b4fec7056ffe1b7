"""A feed-forward network as flat arrays. With no hidden layer it is a logistic regression."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from propensity_core.arrays import Array, Floats, Ints, Matrix
from propensity_core.kernels import kernel

ACTIVATIONS = ("relu", "logistic", "tanh")
"""An artifact stores a position in this list."""

_BLOCK = 64


@dataclass(frozen=True)
class Network:
    kind: ClassVar[str] = "network"

    lines: Array
    """The feature lines that are the inputs."""
    widths: Array
    """The number of units in each layer, from the inputs to the outputs."""
    weights: Array
    """For each layer, a row of weights for each input and then a row of biases."""
    activation: Array

    def log_odds(self, features: Matrix) -> Floats:
        return self.outputs(features)[:, 0]

    def outputs(self, features: Matrix) -> Floats:
        """The last layer, with a row for each customer."""
        return _forward(features, *self._arguments)

    @cached_property
    def _arguments(self) -> tuple[Array, Array, Array, int, int]:
        return self.lines, self.widths, self.weights, int(self.activation), int(self.widths.max())

    def moved(self, new_line: Ints) -> "Network":
        return replace(self, lines=new_line[self.lines].astype(np.uint32))

    def microseconds(self) -> float:
        """A row's cost in a batch, estimated from the shape so that it is the same on every run."""
        return float(0.00007 * len(self.weights) + 0.0003 * self.widths.sum())

    def fits(self, lines: int, outputs: int = 1) -> bool:
        """Whether every index is in range. The kernel does not check."""
        return bool(
            self.widths[0] == len(self.lines)
            and self.widths[-1] == outputs
            and len(self.weights) == ((self.widths[:-1] + 1) * self.widths[1:]).sum()
            and (self.lines < lines).all()
        )


@kernel
def _forward(
    features: Matrix, lines: Array, widths: Array, weights: Array, activation: int, widest: int
) -> Floats:
    """Without BLAS, whose order of addition depends on the size of the batch."""
    result = np.empty((features.shape[1], widths[-1]))
    shape = widest, min(_BLOCK, len(result))
    signal, total = np.empty(shape), np.empty(shape)
    for start in range(0, len(result), _BLOCK):
        rows = min(_BLOCK, len(result) - start)
        for unit, line in enumerate(lines):
            source, target = features[line, start:], signal[unit]
            for row in range(rows):
                target[row] = source[row]
        offset = 0
        for layer in range(1, len(widths)):
            inputs, outputs = widths[layer - 1], widths[layer]
            size = (inputs + 1) * outputs
            _add_up(signal, weights[offset : offset + size].reshape(-1, outputs), total)
            offset += size
            if layer < len(widths) - 1:
                _activate(total[:outputs].reshape(-1), activation, signal.reshape(-1))
        for row in range(rows):
            for unit in range(widths[-1]):
                result[start + row, unit] = total[unit, row]
    return result


@kernel
def _add_up(signal: Floats, weights: Floats, total: Floats) -> None:
    """Each input meets a block of rows at once, which compiles to vector code."""
    inputs, rows = len(weights) - 1, signal.shape[1]
    for unit in range(weights.shape[1]):
        for row in range(rows):
            total[unit, row] = weights[inputs, unit]
    if rows == 1:
        totals = total.reshape(-1)
        for at in range(inputs):
            strength, own = signal[at, 0], weights[at]
            for unit in range(len(own)):
                totals[unit] += strength * own[unit]
        return
    # Four inputs at a pass spare three loads and stores of each total.
    for at in range(0, inputs - 3, 4):
        for unit in range(weights.shape[1]):
            a, b = weights[at, unit], weights[at + 1, unit]
            c, d = weights[at + 2, unit], weights[at + 3, unit]
            for row in range(rows):
                half = total[unit, row] + signal[at, row] * a + signal[at + 1, row] * b
                total[unit, row] = half + signal[at + 2, row] * c + signal[at + 3, row] * d
    for at in range(inputs - inputs % 4, inputs):
        for unit in range(weights.shape[1]):
            weight = weights[at, unit]
            for row in range(rows):
                total[unit, row] += signal[at, row] * weight


@kernel
def _activate(totals: Floats, activation: int, out: Floats) -> None:
    if activation == 0:
        for at in range(len(totals)):
            out[at] = max(totals[at], 0.0)
    else:
        for at, total in enumerate(totals):
            out[at] = 1 / (1 + np.exp(-total)) if activation == 1 else np.tanh(total)
