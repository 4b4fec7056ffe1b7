"""The usual nightly job: `python pandas_script.py PIPELINE IN.csv OUT.csv`."""

import sys

import joblib
import pandas as pd

pipeline = joblib.load(sys.argv[1])
customers = pd.read_csv(sys.argv[2], dtype={"id": str})
probability = pipeline.predict_proba(customers[pipeline.feature_names_in_])[:, 1]
scores = {"id": customers["id"], "probability": probability, "decision": probability > 0.2}
pd.DataFrame(scores).to_csv(sys.argv[3], index=False)
