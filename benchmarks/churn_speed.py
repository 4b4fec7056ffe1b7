"""Time and memory from a large synthetic call log to an artifact, and one request's latency."""

import json
import time
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from benchmarks import harness
from examples.synthetic_calls import START, call_log

_DAYS = 365
_EVENTS_A_USER = 24
_REQUESTS = 2000
_SHAPES = {
    "user, time and amount": ["user_id", "time", "amount"],
    "call records": ["user_id", "time", "action", "counterpart", "duration", "amount"],
}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--shapes", nargs="+", choices=_SHAPES, default=list(_SHAPES))
    chosen = parser.parse_args()
    log = call_log(chosen.events // _EVENTS_A_USER, _DAYS)[0]
    log = log.sample(min(chosen.events, len(log)), random_state=0).sort_index()
    costs = "Training, s", "MB", "Scoring all, s", "MB"
    harness.print_header("Log", "Events", "Users", *costs, "200 events by HTTP, ms", "99th centile")
    for shape in chosen.shapes:
        with harness.scratch() as folder:
            file, store = folder / "log.csv", ["--artifacts", folder]
            pl.from_pandas(log[_SHAPES[shape]]).write_csv(file, datetime_format="%F %T")
            train = ["train", "churn", file, "--events", "--horizon", 30, "--promote"]
            score = ["score", "churn", file, "-o", folder / "scores.csv"]
            spent = [harness.run(harness.COMMAND, *command, *store) for command in (train, score)]
            harness.print_row(
                shape,
                f"{len(log):,}",
                f"{log.user_id.nunique():,}",
                *(f"{figure:,.0f}" for cost in spent for figure in cost),
                *(f"{figure:.2f}" for figure in _latency(folder, log[_SHAPES[shape]])),
            )


def _latency(artifacts: Path, log: pd.DataFrame) -> np.ndarray:
    """The median and the 99th centile, as the client sees them, over distinct records."""
    as_of, bodies = f"{START + pd.Timedelta(days=_DAYS - 1):%F}", []
    for start in range(200):
        events = log[start :: len(log) // 200][:200].drop(columns="user_id")
        cells = json.loads(events.to_json(orient="records", date_format="iso", date_unit="s"))
        bodies.append(json.dumps({"id": str(start), "as_of": as_of, "events": cells}))
    timings = []
    with harness.our_server(artifacts) as running, harness.our_client(running) as client:
        for turn in range(_REQUESTS):
            begun = time.perf_counter()
            answer = client.post("/predict/churn", content=bodies[turn % len(bodies)])
            timings.append(1000 * (time.perf_counter() - begun))
            assert answer.json()["probability"] is not None, answer.text
    return np.quantile(timings, [0.5, 0.99])


if __name__ == "__main__":
    main()
