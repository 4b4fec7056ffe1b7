"""The usual hand-written service: FastAPI, pandas and a scikit-learn pipeline."""

import joblib
import pandas as pd
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()
pipeline = joblib.load("pipeline.joblib")


class Batch(BaseModel):
    records: list[dict[str, str | float]]


@app.post("/score")
async def score(batch: Batch) -> list[float]:
    return pipeline.predict_proba(pd.DataFrame(batch.records))[:, 1].tolist()
