"""BentoML."""

import bentoml
import joblib
import pandas as pd


@bentoml.service(workers=1, logging={"access": {"enabled": False}})
class Bank:
    def __init__(self) -> None:
        self.pipeline = joblib.load("pipeline.joblib")

    @bentoml.api
    def score(self, records: list[dict[str, str | float]]) -> list[float]:
        return self.pipeline.predict_proba(pd.DataFrame(records))[:, 1].tolist()
