"""Gradient-boosted trees, from LightGBM and from XGBoost."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, TypeVar

import lightgbm
import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt
from scipy.special import logit

from propensity_core.arrays import Floats, Matrix
from propensity_core.model.trees import Trees
from training.methods.base import Hyperparameters, Learner, growing_stages
from training.methods.exporters import export_lightgbm, export_xgboost

Share = Annotated[float, Field(gt=0, le=1)]


class BoostingParameters(Hyperparameters, frozen=True):
    usual_reach: ClassVar[float] = 16
    """The rate times the number of trees, where a fit usually stops."""

    rate: Share = 0.04
    trees: Annotated[PositiveInt, Field(le=20_000)] | None = None
    """Cross-validation chooses the number unless it is given."""
    most_rounds: Annotated[int, Field(ge=11, le=20_000)] = 1500
    row_share: Share = 0.8
    feature_share: Share = 0.4
    penalty: NonNegativeFloat = 10

    def hastened(self, haste: int) -> dict[str, object]:
        return {"rate": self.rate * haste}

    def limited(self, slack: float) -> dict[str, object]:
        return {"most_rounds": min(int(slack * self.usual_reach / self.rate), self.most_rounds)}

    @property
    def usual_trees(self) -> float:
        """How many a fit is expected to grow."""
        return self.trees or min(self.usual_reach / self.rate, self.most_rounds)


class LightGbmParameters(BoostingParameters, frozen=True):
    leaves: Annotated[int, Field(ge=2, le=4096)] = 16
    leaf_rows: PositiveInt = 20
    random_cuts: bool = False


class XgboostParameters(BoostingParameters, frozen=True):
    depth: Annotated[int, Field(ge=1, le=16)] = 4
    leaf_weight: NonNegativeFloat = 2


B = TypeVar("B", bound=BoostingParameters)


class Boosting(Learner[B]):
    """Trees that each correct those before them, for as long as the held-out loss falls."""

    patience = 30
    takes_weights = True

    @classmethod
    def seconds(cls, parameters: B, rows: int, fields: int) -> float:
        each = 3e-4 + rows * (5e-8 + 6e-9 * fields * parameters.feature_share)
        return each * parameters.usual_trees

    @classmethod
    def stages(cls, parameters: B) -> Sequence[int]:
        return (
            [parameters.trees] if parameters.trees else growing_stages(10, parameters.most_rounds)
        )


BOOSTING_SEARCH: dict[str, Sequence[object]] = {
    "row_share": (0.5, 0.8, 1),
    "feature_share": (0.2, 0.4, 0.7, 1),
    "penalty": (0.1, 1, 10, 50),
}


class LightGbm(Boosting[LightGbmParameters]):
    """LightGBM's leaf-wise trees."""

    name = "lightgbm"
    parameters_type = LightGbmParameters
    search: ClassVar = BOOSTING_SEARCH | {
        "leaves": (4, 8, 16, 32, 64),
        "leaf_rows": (5, 20, 60, 200),
        "random_cuts": (False, True),
    }

    def begin(self) -> None:
        parameters = self.parameters
        settings = {
            "objective": "binary",
            "metric": "none",
            "learning_rate": parameters.rate,
            "num_leaves": parameters.leaves,
            "min_data_in_leaf": min(parameters.leaf_rows, max(len(self.outcomes) // 20, 1)),
            "bagging_fraction": parameters.row_share,
            "bagging_freq": 1,
            "feature_fraction": parameters.feature_share,
            "lambda_l2": parameters.penalty,
            "extra_trees": parameters.random_cuts,
            "feature_pre_filter": False,
            "bin_construct_sample_cnt": 30_000,
            "seed": self.seed,
            "num_threads": 1,
            "force_col_wise": True,
            "verbose": -1,
        }
        rows = lightgbm.Dataset(self.features, self.outcomes, weight=self.weights, params=settings)
        self._booster = lightgbm.Booster(settings, rows)
        if self.held_out is not None:
            unseen = rows.create_valid(self.held_out.features, params=settings)
            self._booster.add_valid(unseen, "held out")

    def step(self) -> None:
        self._booster.update()

    def held_out_log_odds(self) -> Floats:
        # The booster keeps these up to date as it grows, but shows them only to a metric.
        seen = []

        def capture(probability: Any, _: object) -> tuple[str, float, bool]:
            seen.append(logit(probability.clip(1e-12, 1 - 1e-12)))
            return "", 0.0, False

        self._booster.eval_valid(capture)
        return np.asarray(seen[0])

    def log_odds(self, features: Matrix) -> Floats:
        return np.asarray(self._booster.predict(features, raw_score=True, num_threads=1))

    def export(self) -> Trees:
        return export_lightgbm(self._booster)


class Xgboost(Boosting[XgboostParameters]):
    """XGBoost's depth-wise trees."""

    name = "xgboost"
    parameters_type = XgboostParameters
    search: ClassVar = BOOSTING_SEARCH | {"depth": (2, 3, 4, 6, 8), "leaf_weight": (0.1, 2, 10, 50)}

    def begin(self) -> None:
        import xgboost

        parameters = self.parameters
        settings = {
            "objective": "binary:logistic",
            "eta": parameters.rate,
            "max_depth": parameters.depth,
            "min_child_weight": min(parameters.leaf_weight, self.outcomes.sum() / 50),
            "subsample": parameters.row_share,
            "colsample_bynode": parameters.feature_share,
            "lambda": parameters.penalty,
            "seed": self.seed,
            # Without this, a booster draws from a generator that its thread's last user seeded.
            "seed_per_iteration": True,
            "nthread": 1,
        }
        self._rows: list[xgboost.DMatrix] = [
            xgboost.QuantileDMatrix(self.features, self.outcomes, weight=self.weights, nthread=1)
        ]
        if self.held_out is not None:
            self._rows.append(xgboost.DMatrix(self.held_out.features, nthread=1))
        self._booster = xgboost.Booster(settings, self._rows)

    def step(self) -> None:
        self._booster.update(self._rows[0], self.rounds)

    def held_out_log_odds(self) -> Floats:
        return self._booster.predict(self._rows[1], output_margin=True).astype(float)

    def log_odds(self, features: Matrix) -> Floats:
        from xgboost import DMatrix

        rows = DMatrix(features, nthread=1)
        return self._booster.predict(rows, output_margin=True).astype(float)

    def export(self) -> Trees:
        return export_xgboost(self._booster)
