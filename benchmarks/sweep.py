"""Times each method and each shape of table through every interface, on synthetic data."""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

from benchmarks import harness
from examples.synthetic import bank_customers, subscribers

_USUAL = 20_000
_JSON = {"Content-Type": "application/json"}


def churners(count: int) -> pd.DataFrame:
    return subscribers(count, seed=11).assign(as_of="2024-06-30")


def wide() -> pd.DataFrame:
    random = np.random.default_rng(0)
    numbers = pd.DataFrame(random.normal(size=(_USUAL, 490)).round(3)).add_prefix("measure ")
    return pd.concat([churners(_USUAL), numbers], axis=1)


def many_categories() -> pd.DataFrame:
    table = churners(15 * _USUAL)
    return table.assign(City=[f"City {row % 100_000}" for row in range(len(table))])


def pairs() -> pd.DataFrame:
    table = churners(_USUAL).rename(columns={"Customer ID": "user_id", "Churn": "label"})
    return table.rename(columns={"City": "merchant_id"})


_METHODS = ("auto", "bagging", "mlp", "ibrf", "logistic", "forest", "lightgbm", "xgboost")
CASES: dict[str, tuple[str, str, Callable[[], pd.DataFrame]]] = {
    **{method: ("bank", method, lambda: bank_customers(_USUAL, seed=11)) for method in _METHODS},
    "tiny": ("churn", "auto", lambda: churners(200)),
    "usual": ("churn", "auto", lambda: churners(_USUAL)),
    "tenfold": ("churn", "auto", lambda: churners(10 * _USUAL)),
    "500-columns": ("churn", "auto", wide),
    "100000-categories": ("churn", "auto", many_categories),
    "pairs": ("repurchase", "auto", pairs),
}


def milliseconds(client: httpx.Client, path: str, bodies: list[bytes], **headers: str) -> str:
    """The median, as the caller sees it."""
    timings = []
    for body in bodies:
        start = time.perf_counter()
        client.post(path, content=body, headers=headers).raise_for_status()
        timings.append(1000 * (time.perf_counter() - start))
    return f"{statistics.median(timings):,.1f}"


def sweep(case: str, folder: Path) -> list[object]:
    task, method, make = CASES[case]
    table, file, store = make(), folder / "table.csv", ["--artifacts", folder]
    table.to_csv(file, index=False)
    training = harness.run(
        harness.COMMAND, "train", task, file, "--method", method, "--promote", *store
    )
    scoring = harness.run(harness.COMMAND, "score", task, file, "-o", folder / "out.csv", *store)
    records = table[:1000].to_dict("records")
    singles = [json.dumps(record).encode() for record in records[:100]]
    with harness.our_server(folder) as running, harness.our_client(running) as client:
        return [
            f"{task}, {case}",
            f"{len(table):,}",
            f"{training.seconds:.0f} s, {training.megabytes:,.0f} MB",
            f"{running.seconds_to_ready:.1f}",
            milliseconds(client, f"/predict/{task}", singles, **_JSON),
            milliseconds(client, f"/predict/{task}?reasons=3", singles, **_JSON),
            milliseconds(client, f"/batch/{task}", [json.dumps(records).encode()] * 5, **_JSON),
            milliseconds(client, f"/batch/{task}?format=csv", [file.read_bytes()] * 3),
            f"{scoring.seconds:.1f}",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    chosen = parser.parse_args()
    print(f"--help: {harness.run(harness.COMMAND, '--help').seconds:.2f} s")
    over_http = "One record, ms", "With reasons, ms", "1,000 as JSON, ms", "The file, ms"
    harness.print_header("Case", "Rows", "Training", "Start, s", *over_http, "`score`, s")
    for case in chosen.cases:
        with harness.scratch() as folder:
            harness.print_row(*sweep(case, folder))


if __name__ == "__main__":
    main()
