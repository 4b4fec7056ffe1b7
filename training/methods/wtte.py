"""WTTE-RNN: a recurrent network that learns the time to a customer's next event."""

from collections.abc import Sequence
from importlib.util import find_spec
from itertools import pairwise
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from propensity_core.arrays import Floats, Matrix
from propensity_core.errors import InputError
from propensity_core.features.steps import MEASURES, STEPS
from propensity_core.model.recurrent import OUTPUTS, Recurrent
from training.encoding.views import View
from training.methods.base import Hyperparameters, Learner, growing_stages
from training.methods.networks import Layers

_UPDATES_A_ROUND = 16
_BATCH = 128
_MEMORY = 0.25
"""The served weights average over about this share of the rounds so far."""
_EARLIER_STEPS = 0.3
"""What they weigh together in the loss, where the step at the cutoff weighs 1."""
_WIDTH_STEP = 64
"""Folds differ by a few features. Padded to a multiple of this, they share one compilation."""
_STEP_COLUMNS = STEPS * MEASURES


class WtteParameters(Hyperparameters, frozen=True):
    state: Annotated[int, Field(ge=1, le=256)] = 16
    """The number of recurrent units."""
    layers: Layers = (128,)
    """Those that join the last state with the customer's other features."""
    rate: Annotated[PositiveFloat, Field(le=1)] = 0.002
    penalty: NonNegativeFloat = 100
    """L2, against the loss summed over all rows."""

    def model_post_init(self, _context: object) -> None:
        """Options are checked before a log is read, so a missing library is named at once."""
        if not (find_spec("jax") and find_spec("optax")):
            raise InputError("`method=wtte` needs propensity installed with the extra 'sequence'")

    @property
    def view(self) -> View:
        return View.SEQUENCE


class Wtte(Learner[WtteParameters]):
    """JAX is imported on first use, as it is optional and slow to load."""

    name = "wtte"
    parameters_type = WtteParameters
    takes_weights = True
    search: ClassVar = {"state": (8, 16, 32), "rate": (0.002, 0.004), "penalty": (30, 100, 300)}
    patience = 12

    @classmethod
    def seconds(cls, parameters: WtteParameters, rows: int, fields: int) -> float:
        products = 2 * STEPS * parameters.state**2 + fields * parameters.layers[0]
        return 1 + rows * (1e-5 + 1.5e-9 * products)

    @classmethod
    def stages(cls, parameters: WtteParameters) -> Sequence[int]:  # noqa: ARG003
        return growing_stages(2, 300)

    def begin(self) -> None:
        from training import recurrent

        self._random = np.random.default_rng(self.seed)
        measures = np.abs(_steps(self.features)).reshape(-1, MEASURES).T
        self._units = np.array([np.median(m[m > 0]) if m.any() else 1 for m in measures], float)
        self._rows = recurrent.Batch(*self._inputs(self.features, np.float32), *self._targets())
        size, width = self.parameters.state, self._rows.context.shape[1]
        widths = (size + width, *self.parameters.layers, OUTPUTS)
        head = tuple(self._layer(*shape) for shape in pairwise(widths))
        head[-1][:] *= 0.1
        cell, readout = self._layer(MEASURES + size, 2 * size), 0.1 * self._layer(size, OUTPUTS)
        cell[-1, size:] = -np.linspace(0, 3, size)  # Some units start with a long memory.
        readout[-1] = -1, 0, 0
        self._weights = self._averaged = recurrent.Weights(cell, readout, head)
        self._state = recurrent.begin(self._weights)

    def step(self) -> None:
        import jax

        from training import recurrent

        rows = self._random.integers(len(self.outcomes), size=(_UPDATES_A_ROUND, _BATCH))
        batches = recurrent.Batch(*(part[rows] for part in self._rows))
        penalty = self.parameters.penalty / len(self.outcomes)
        self._weights, self._state = recurrent.learn(
            self._weights, self._state, batches, self.parameters.rate, penalty
        )
        pull = 1 / (1 + _MEMORY * self.rounds)
        self._averaged = jax.tree.map(
            lambda old, new: old + pull * (np.asarray(new) - old), self._averaged, self._weights
        )

    def log_odds(self, features: Matrix) -> Floats:
        import jax

        from training import recurrent

        with jax.enable_x64():
            return np.asarray(recurrent.log_odds(self._averaged, *self._inputs(features, float)))

    def export(self) -> Recurrent:
        assert self.waits is not None
        cell, readout, (first, *others) = self._averaged
        context = np.arange(_STEP_COLUMNS, self.features.shape[1])
        inputs = self.parameters.state + len(context)
        head = [np.vstack([first[:inputs], first[-1:]]), *others]
        return Recurrent(
            sequence=np.arange(_STEP_COLUMNS).reshape(STEPS, MEASURES),
            units=self._units,
            cell=cell.astype(float),
            readout=readout.astype(float),
            context=context,
            widths=np.array([inputs, *self.parameters.layers, OUTPUTS]),
            weights=np.concatenate([layer.ravel() for layer in head], dtype=float),
            horizon=np.array(self.waits.horizon),
        )

    def _layer(self, inputs: int, outputs: int) -> Matrix:
        weights = self._random.normal(0, inputs**-0.5, (inputs, outputs))
        return np.vstack([weights, np.zeros(outputs)], dtype=np.float32)

    def _inputs(self, features: Matrix, precision: type) -> tuple[Matrix, Matrix]:
        context: Matrix = features[:, _STEP_COLUMNS:].astype(precision)
        padded = np.pad(context, ((0, 0), (0, -context.shape[1] % _WIDTH_STEP)))
        return np.arcsinh(_steps(features) / self._units).astype(precision), padded

    def _targets(self) -> Matrix:
        """After each step: how long the silence lasted, by when it had ended, and its weight."""
        assert self.waits is not None
        days, came, horizon = self.waits
        gaps = _steps(self.features)[:, :, 0]
        ages = gaps[:, :0:-1].cumsum(axis=1)[:, ::-1]
        waits = np.c_[gaps[:, 1:-1], gaps[:, -1] + days, days]
        ended = np.c_[np.ones((len(came), STEPS - 2), bool), came, came]
        # A row exists because of activity in the last horizon, so older steps would all look
        # as if customers always came back.
        recent = (gaps[:, :-1] > 0) & (ages < horizon)
        shares = recent / recent.sum(axis=1, keepdims=True).clip(1)
        importance = np.c_[_EARLIER_STEPS * shares, np.ones(len(came))]
        if self.weights is not None:
            importance *= self.weights[:, None] / self.weights.mean()
        silent = waits - ended
        return np.array([silent / horizon, waits * ended / horizon, importance], np.float32)


def _steps(features: Matrix) -> Matrix:
    return features[:, :_STEP_COLUMNS].reshape(-1, STEPS, MEASURES)
