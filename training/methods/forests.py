"""A random forest, and the Improved Balanced Random Forest."""

from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import Field, PositiveInt, model_validator
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from app.arrays import Floats, Matrix
from app.scoring.trees import Trees, log_odds_of_votes
from app.threads import cores
from training.exporters.sklearn import export_forest
from training.ibrf import ImprovedBalancedRandomForest, usual_share
from training.methods.base import Knobs, Learner
from training.methods.boosting import Share


class _ForestKnobs(Knobs, frozen=True):
    trees: Annotated[PositiveInt, Field(le=5000)] = 200
    feature_share: Share | None = None
    """Tried at each split. By default, the square root of their number."""
    leaf_rows: PositiveInt = 10
    row_share: Share | None = 1.0
    """Drawn by each tree. None suits it to the rarer class."""
    tree_rows: PositiveInt = 20_000
    """The most rows that one tree draws."""


class ForestKnobs(_ForestKnobs, frozen=True):
    random_cuts: bool = False


class IbrfKnobs(_ForestKnobs, frozen=True):
    trees: Annotated[PositiveInt, Field(le=5000)] = 300
    feature_share: Share | None = 0.5
    leaf_rows: PositiveInt = 20
    row_share: Share | None = None
    m: Annotated[float, Field(gt=0, lt=1)] = 0.4
    d: Annotated[float, Field(ge=0, le=1)] = 0.2
    weighting: Literal["opposite", "same"] = "same"

    @model_validator(mode="after")
    def _alpha_is_a_share(self) -> Self:
        if self.d / 2 > min(self.m, 1 - self.m) + 1e-12:
            raise ValueError("m - d/2 and m + d/2 must lie between 0 and 1")
        return self


F = TypeVar("F", bound=_ForestKnobs)


class _Forest(Learner[F]):
    _model: Any

    @classmethod
    def seconds(cls, knobs: F, rows: int, fields: int) -> float:
        tried = fields * knobs.feature_share if knobs.feature_share else fields**0.5
        drawn = min(rows * (knobs.row_share or 0.5), knobs.tree_rows)
        return knobs.trees * (1e-3 + 3e-8 * rows + 2.5e-7 * drawn * tried)

    def step(self) -> None:
        self._model.fit(self.features, self.outcomes)

    def log_odds(self, features: Matrix) -> Floats:
        return log_odds_of_votes(self._model.predict_proba(features)[:, 1])

    def export(self) -> Trees:
        return export_forest(self._model.estimators_)

    def _shared_settings(self) -> dict[str, Any]:
        share = self.knobs.row_share or usual_share(self.outcomes)
        return {
            "n_estimators": self.knobs.trees,
            "max_features": self.knobs.feature_share or "sqrt",
            "min_samples_leaf": min(self.knobs.leaf_rows, max(len(self.outcomes) // 100, 1)),
            "max_samples": min(self.knobs.tree_rows / len(self.outcomes), share),
            "random_state": self.seed,
            # Folds already run side by side; only the final fit has cores to spare.
            "n_jobs": cores() if self.held_out is None else 1,
        }


class Forest(_Forest[ForestKnobs]):
    knobs_type = ForestKnobs
    search: ClassVar = {
        "feature_share": (None, 0.3, 0.5),
        "leaf_rows": (1, 3, 10, 30, 100),
        "random_cuts": (False, True),
    }

    def begin(self) -> None:
        kind = ExtraTreesClassifier if self.knobs.random_cuts else RandomForestClassifier
        self._model = kind(criterion="entropy", bootstrap=True, **self._shared_settings())


class Ibrf(_Forest[IbrfKnobs]):
    knobs_type = IbrfKnobs
    search: ClassVar = {
        "feature_share": (None, 0.3, 0.5),
        "leaf_rows": (3, 10, 30, 100),
        "m": (0.3, 0.4, 0.5),
        "d": (0.1, 0.3, 0.5),
    }

    def begin(self) -> None:
        knobs = self.knobs
        # The trainer calibrates every method alike, out of fold.
        self._model = ImprovedBalancedRandomForest(
            m=knobs.m,
            d=knobs.d,
            weighting=knobs.weighting,
            calibrate=False,
            **self._shared_settings(),
        )
