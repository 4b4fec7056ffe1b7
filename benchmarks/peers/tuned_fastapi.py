"""A careful rival: no pandas and no validation, just NumPy arrays and LightGBM's own `predict`."""

from operator import itemgetter

import joblib
import numpy as np
from fastapi import FastAPI, Request, Response
from pydantic_core import from_json, to_json

app = FastAPI()
pipeline = joblib.load("pipeline.joblib")
booster, encoder = pipeline[-1].booster_, pipeline[0].named_transformers_["words"]
names = [name.partition("__")[2] for name in pipeline[0].get_feature_names_out()]
codes = [{word: code for code, word in enumerate(words)} for words in encoder.categories_]
cells_of = itemgetter(*names)


async def score(request: Request) -> Response:
    records = from_json(await request.body())["records"]
    matrix = np.empty((len(records), len(names)))
    for index, column in enumerate(zip(*map(cells_of, records), strict=True)):
        matrix[:, index] = list(map(codes[index].get, column)) if index < len(codes) else column
    return Response(to_json(booster.predict(matrix, num_threads=1).tolist()))


app.add_route("/score", score, ["POST"])
