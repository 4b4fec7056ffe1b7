"""A network of four ReLU layers, which may first learn its features without the labels."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from scipy.special import expit
from sklearn.neural_network import MLPRegressor

from app.arrays import Matrix
from training.methods.mlp import Layers, Mlp, MlpKnobs

_DROPPED_SHARE = 0.2
_PRETRAINING_ROWS = 60_000
"""Each autoencoder sees this many rows, drawn with replacement, whatever the table's size."""
_PASSES = 6
_ACTIVATIONS: dict[str, Callable[[Matrix], Matrix]] = {
    "relu": lambda total: total.clip(0),
    "logistic": expit,
    "tanh": np.tanh,
}


class DeepKnobs(MlpKnobs, frozen=True):
    layers: Layers = (96, 64, 32, 16)
    pretrain: bool = False
    """Start each layer as the encoder of a denoising autoencoder."""


class Deep(Mlp):
    knobs: DeepKnobs
    knobs_type = DeepKnobs
    search: ClassVar = Mlp.search | {
        "layers": ((32, 32, 16, 16), (96, 64, 32, 16), (256, 128, 64, 32)),
        "pretrain": (False, True),
    }

    def begin(self) -> None:
        super().begin()
        if self.knobs.pretrain:
            self._pretrain()

    def _pretrain(self) -> None:
        """Layer by layer: each learns to restore the output of the one before it."""
        model, batch = self._model, slice(self._model.batch_size)
        # scikit-learn makes a network's weights only when it first sees data.
        model.partial_fit(self.features[batch], self.outcomes[batch], classes=[False, True])
        signal = self.features
        for weights, biases in zip(model.coefs_[:-1], model.intercepts_[:-1], strict=True):
            autoencoder = self._autoencoder(signal, len(biases))
            weights[:], biases[:] = autoencoder.coefs_[0], autoencoder.intercepts_[0]
            signal = _ACTIVATIONS[self.knobs.activation](signal @ weights + biases)

    def _autoencoder(self, signal: Matrix, width: int) -> MLPRegressor:
        random = np.random.default_rng(self.seed)
        autoencoder = MLPRegressor(
            hidden_layer_sizes=(width,),
            activation=self.knobs.activation,
            learning_rate_init=self.knobs.rate,
            shuffle=False,
            random_state=self.seed,
        )
        for _ in range(_PASSES):
            clean = signal[random.integers(len(signal), size=_PRETRAINING_ROWS // _PASSES)]
            noisy = clean * (random.random(clean.shape, np.float32) > _DROPPED_SHARE)
            autoencoder.partial_fit(noisy, clean if clean.shape[1] > 1 else clean.ravel())
        return autoencoder
