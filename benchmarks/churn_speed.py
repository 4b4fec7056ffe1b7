"""Time and memory from a large synthetic call log to an artifact, and the time of requests."""

import json
from argparse import ArgumentParser
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd
import polars as pl

from benchmarks import harness
from examples.synthetic_calls import START, call_log
from examples.synthetic_network import network_log

_DAYS = 365
_SHAPES = ("amounts", "calls", "graph")
_EVENTS_A_USER, _CALLS_IN_A_NETWORK = 24, 75
_REQUESTS = {
    "200 events": (1, 200, 500),
    "1,000 histories of 200": (1000, 200, 7),
    "100,000 events": (1, 100_000, 7),
}
"""The records in each, their events, and how often it is sent."""


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--shapes", nargs="+", choices=_SHAPES, default=_SHAPES)
    chosen = parser.parse_args()
    costs = "Training, s", "MB", "Scoring all, s", "MB"
    requests = (f"{name}, ms (msgspec's parse)" for name in _REQUESTS)
    harness.print_header("Log", "Events", "Users", *costs, *requests)
    for shape in chosen.shapes:
        log, graph = _log(shape, chosen.events), ["--graph"] * (shape == "graph")
        with harness.scratch() as folder:
            file, store = folder / "log.csv", ["--artifacts", folder]
            pl.from_pandas(log).write_csv(file, datetime_format="%F %T")
            train = ["train", "churn", file, "--events", "--horizon", 30, *graph, "--promote"]
            score = ["score", "churn", file, "-o", folder / "scores.csv"]
            spent = [harness.run(harness.COMMAND, *command, *store) for command in (train, score)]
            harness.print_row(
                shape,
                f"{len(log):,}",
                f"{log.user_id.nunique():,}",
                *(f"{figure:,.0f}" for cost in spent for figure in cost),
                *_latencies(folder, log, {"contacts": []} if graph else {}),
            )


def _log(shape: str, events: int) -> pd.DataFrame:
    if shape == "graph":
        log = network_log(events // _CALLS_IN_A_NETWORK, _DAYS, contagion="weak")
    else:
        log = call_log(events // _EVENTS_A_USER, _DAYS)[0]
    log = log.sample(min(events, len(log)), random_state=0).sort_index()
    return log[["user_id", "time", "amount"]] if shape == "amounts" else log


def request_body(log: pd.DataFrame, records: int, events: int, more: dict[str, Any]) -> bytes:
    """One record or a list of them, each with events from all over the log."""
    cells = log.drop(columns="user_id").sample(records * events, replace=True, random_state=0)
    listed = json.loads(cells.to_json(orient="records", date_format="iso", date_unit="s"))
    more = more | {"as_of": f"{START + pd.Timedelta(days=_DAYS - 1):%F}"}
    sent = [{"id": str(at), "events": listed[at::records]} | more for at in range(records)]
    return json.dumps(sent if records > 1 else sent[0]).encode()


def _latencies(artifacts: Path, log: pd.DataFrame, more: dict[str, Any]) -> Iterator[str]:
    """As the client sees them."""

    def post(path: str, body: bytes) -> None:
        answer = client.post(path, content=body, headers={"Content-Type": "application/json"})
        assert answer.is_success, answer.text
        assert b'"errors"' not in answer.content, answer.text

    with harness.our_server(artifacts) as running, harness.our_client(running) as client:
        for records, events, times in _REQUESTS.values():
            body = request_body(log, records, events, more)
            ours = partial(post, "/batch/churn" if records > 1 else "/predict/churn", body)
            peer = partial(msgspec.json.decode, body)
            both = (harness.milliseconds(*[job] * times) for job in (ours, peer))
            yield "{:.3g} ({:.3g})".format(*both)


if __name__ == "__main__":
    main()
