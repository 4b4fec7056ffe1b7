"""scikit-learn's multilayer perceptron, trained until the held-out loss stops falling."""

import copy
from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat
from scipy.special import logit
from sklearn.neural_network import MLPClassifier

from app.arrays import Floats, Ints, Matrix
from app.scoring.network import Network
from training.encoding.views import View
from training.exporters.sklearn import export_layers
from training.methods.base import Knobs, Learner, growing_stages

_UPDATES_A_ROUND = 16
_MEMORY = 0.25
"""The served weights average over about this share of the rounds so far."""


def _split_commas(layers: object) -> object:
    return str(layers).split(",") if isinstance(layers, str | int) else layers


Layers = Annotated[
    tuple[Annotated[int, Field(ge=1, le=4096)], ...],
    BeforeValidator(_split_commas),
    Field(min_length=1, max_length=8),
]


class MlpKnobs(Knobs, frozen=True):
    layers: Layers = (64, 32)
    activation: Literal["relu", "logistic", "tanh"] = "relu"
    rate: Annotated[PositiveFloat, Field(le=1)] = 0.002
    penalty: NonNegativeFloat = 30
    """L2, against the loss summed over all rows, so it matters less as the table grows."""
    ramps: bool = True
    """Whether each number also comes cut into ramps, which lets a small network learn steps."""

    @property
    def view(self) -> View:
        return View.CURVED if self.ramps else View.SCALED


class Mlp(Learner[MlpKnobs]):
    knobs_type = MlpKnobs
    search: ClassVar = {
        "layers": ((32,), (64, 32), (128, 64), (64, 64, 32)),
        "rate": (0.001, 0.002, 0.005),
        "penalty": (1, 10, 30, 100),
    }
    patience = 12

    @classmethod
    def seconds(cls, knobs: MlpKnobs, rows: int, fields: int) -> float:
        widths = np.array([2 * fields + knobs.ramps * 6 * min(fields, 40), *knobs.layers])
        return 0.3 + rows * (1e-5 + 1.5e-9 * float(widths[:-1] @ widths[1:]))

    @classmethod
    def stages(cls, knobs: MlpKnobs) -> Sequence[int]:  # noqa: ARG003
        return growing_stages(2, 600)

    def begin(self) -> None:
        rows = len(self.outcomes)
        self._batch = min(int(np.clip(rows // 48, 64, 1024)), rows)
        self._model = MLPClassifier(
            self.knobs.layers,
            activation=self.knobs.activation,
            learning_rate_init=self.knobs.rate,
            # scikit-learn divides the penalty by the batch's size, not the table's.
            alpha=self.knobs.penalty * self._batch / rows,
            batch_size=self._batch,
            shuffle=False,
            random_state=self.seed,
        )
        self._rounds_of_rows = self._shuffled()
        self._averaged = self._model

    def step(self) -> None:
        rows = next(self._rounds_of_rows)
        model = self._model.partial_fit(
            self.features[rows], self.outcomes[rows], classes=[False, True]
        )
        if not self.rounds:
            # Starting at the base rate spares the network its first hundred updates.
            model.intercepts_[-1][:] = logit(self.outcomes.mean())
            self._averaged = copy.copy(model)
        pull = 1 / (1 + _MEMORY * self.rounds)
        for name in ("coefs_", "intercepts_"):
            pairs = zip(getattr(self._averaged, name), getattr(model, name), strict=True)
            setattr(self._averaged, name, [old + pull * (new - old) for old, new in pairs])
        for weights in model.coefs_:
            # The penalty drives unused weights towards subnormal floats, which are very slow.
            weights[np.abs(weights) < 1e-12] = 0

    def log_odds(self, features: Matrix) -> Floats:
        chances = self._averaged.predict_proba(features.astype(float))
        return np.asarray(logit(chances[:, 1].clip(1e-300, 1 - 1e-16)))

    def export(self) -> Network:
        model = self._averaged
        return export_layers(model.coefs_, model.intercepts_, model.activation)

    def _shuffled(self) -> Iterator[Ints]:
        random = np.random.default_rng(self.seed)
        size, waiting = _UPDATES_A_ROUND * self._batch, np.empty(0, int)
        while True:
            while len(waiting) < size:
                waiting = np.concatenate([waiting, random.permutation(len(self.outcomes))])
            yield waiting[:size]
            waiting = waiting[size:]
