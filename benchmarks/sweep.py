"""Times each task, method and shape of input through every interface, on synthetic data."""

import argparse
import json
import statistics
import time
from pathlib import Path

import httpx

from benchmarks import harness
from benchmarks.sweep_cases import BATCH, CASES

_JSON = {"Content-Type": "application/json"}


def milliseconds(client: httpx.Client, path: str, bodies: list[bytes], **headers: str) -> str:
    """The median, as the caller sees it."""
    timings = []
    for body in bodies:
        start = time.perf_counter()
        answer = client.post(path, content=body, headers=headers)
        timings.append(1000 * (time.perf_counter() - start))
        assert answer.is_success, answer.text
    median = statistics.median(timings)
    return f"{median:.1f}" if median < 100 else f"{median:,.0f}"


def sweep(name: str, folder: Path) -> list[object]:
    task, make, flags, records_of = CASES[name]
    table, file, store = make(), folder / "input.csv", ["--artifacts", folder]
    table.to_csv(file, index=False)
    training = harness.run(harness.COMMAND, "train", task, file, *flags, "--promote", *store)
    scoring = harness.run(harness.COMMAND, "score", task, file, "-o", folder / "out.csv", *store)
    records = records_of(table)
    singles = [json.dumps(record).encode() for record in (records * 5)[:100]]
    with harness.our_server(folder) as running, harness.our_client(running) as client:
        return [
            name,
            f"{len(table):,}",
            f"{training.seconds:.0f} s, {training.megabytes:,.0f} MB",
            f"{running.seconds_to_ready:.1f}",
            milliseconds(client, f"/predict/{task}", singles, **_JSON),
            milliseconds(client, f"/predict/{task}?reasons=3", singles, **_JSON),
            milliseconds(client, f"/batch/{task}", [json.dumps(records).encode()] * 5, **_JSON),
            milliseconds(client, f"/batch/{task}?format=csv", [file.read_bytes()] * 3),
            f"{scoring.seconds:.1f}",
            f"{harness.resident_megabytes(running.process.pid):,.0f}",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    chosen = parser.parse_args()
    print(f"--help: {harness.run(harness.COMMAND, '--help').seconds:.2f} s")
    over_http = "One record, ms", "With reasons, ms", f"Up to {BATCH:,} as JSON, ms", "The file, ms"
    harness.print_header(
        "Case", "Rows", "Training", "Start, s", *over_http, "`score`, s", "Server, MB"
    )
    for name in chosen.cases:
        with harness.scratch() as folder:
            harness.print_row(*sweep(name, folder))


if __name__ == "__main__":
    main()
