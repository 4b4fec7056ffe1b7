"""A nightly batch of bank rows, from CSV to CSV, beside pandas with a 500-tree LightGBM."""

import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import harness
from benchmarks.reference import bank_records, fit_pipeline
from benchmarks.tables import TABLES

_MILLION = 1_000_000
_SCRIPT = Path(__file__).parent / "peers" / "pandas_script.py"


def main() -> None:
    data = harness.arguments(__doc__).parse_args().data
    rows = pl.from_pandas(bank_records(data)[0]).sample(_MILLION, with_replacement=True, seed=0)
    rows = rows.with_row_index("id")
    bad = pl.Series(np.random.default_rng(0).random(_MILLION) < 0.01)
    with harness.scratch() as folder:
        fit_pipeline(data, folder)
        artifacts, file, output = folder / "artifacts", folder / "in.csv", folder / "out.csv"
        store = ["--artifacts", artifacts]
        harness.run(harness.COMMAND, "train", "bank", data / TABLES["uci"].file, *store)
        ours = [harness.COMMAND, "score", "bank", file, "-o", output, *store]

        def report(label: str, *command: object) -> None:
            cost = harness.run(*command, allowed=(0, 3))
            harness.print_row(label, f"{cost.seconds:.1f}", f"{cost.megabytes:,.0f}")

        harness.print_header("Job", "Seconds", "Peak MB")
        rows.head(100).write_csv(file)
        report("100 rows, propensity", *ours)
        rows.write_csv(file)
        report(
            "1 million, pandas", sys.executable, _SCRIPT, folder / "pipeline.joblib", file, output
        )
        report("1 million, propensity", *ours)
        with harness.our_server(artifacts) as running, harness.our_client(running) as client:
            start = time.perf_counter()
            with file.open("rb") as body:
                client.post("/batch/bank?format=csv", content=body).raise_for_status()
            harness.print_row("1 million, over HTTP", f"{time.perf_counter() - start:.1f}", "")
        rows.with_columns(age=pl.when(bad).then(pl.lit("4O")).otherwise("age")).write_csv(file)
        report("1 million, 1% of them bad", *ours)
        with file.open("wb") as stream:
            for part in range(10):
                rows.write_csv(stream, include_header=part == 0)
        report("10 million, propensity", *ours)


if __name__ == "__main__":
    main()
