"""A method with its parameters: one entry in the competition."""

from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from app.errors import InputError, listed
from training.methods.base import Knobs, Learner
from training.methods.boosting import LightGbm, Xgboost
from training.methods.deep import Deep
from training.methods.forests import Forest, Ibrf
from training.methods.logistic import Logistic
from training.methods.mlp import Mlp

LEARNERS: dict[str, type[Learner[Any]]] = {
    "mlp": Mlp,
    "deep": Deep,
    "logistic": Logistic,
    "forest": Forest,
    "ibrf": Ibrf,
    "lightgbm": LightGbm,
    "xgboost": Xgboost,
}


@dataclass(frozen=True)
class Candidate:
    name: str
    learner: type[Learner[Any]]
    knobs: Knobs

    @classmethod
    def of(cls, name: str, /, **parameters: object) -> "Candidate":
        """The name is a method's, and may go on after a hyphen to tell variants apart."""
        learner = LEARNERS[name.partition("-")[0]]
        try:
            return cls(name, learner, learner.knobs_type.model_validate(parameters))
        except ValidationError as error:
            first = error.errors()[0]
            if first["type"] == "extra_forbidden":
                known = listed(list(learner.knobs_type.model_fields))
                message = f"{name} has no parameter {first['loc'][0]!r}, only {known}"
            else:
                message = f"{name} {''.join(map(str, first['loc'][:1]))}: {first['msg']}"
            raise InputError(message) from None

    def changed(self, name: str | None = None, /, **parameters: object) -> "Candidate":
        return Candidate.of(name or self.name, **(self.knobs.model_dump() | parameters))
