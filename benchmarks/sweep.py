"""Times each kind of model through every interface, on small and large synthetic inputs."""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import polars as pl

import propensity
from benchmarks import harness
from benchmarks.sweep_cases import BATCH, CASES, Case, Input
from propensity_core.sources.writer import open_output
from tests.postgres import running_postgres

_HEAVY_EVENTS = 100_000
_COLUMNS = (
    *("Case", "Rows", "`train`", "`refresh`, s", "`score`, s", "PostgreSQL, with history, s"),
    *("Python, ms", "One record, ms", "With reasons", f"Up to {BATCH:,} as JSON", "The file"),
    *(f"{_HEAVY_EVENTS:,} events", "Server, MB"),
)


def milliseconds(*calls: Callable[[], object]) -> str:
    median = harness.milliseconds(*calls)
    return f"{median:.1f}" if median < 10 else f"{median:,.0f}"


def by_command(case: Case, given: Input, folder: Path, database: str) -> list[str]:
    file, related = folder / "input.csv", []
    for name, table in (given.related or {}).items():
        table.to_csv(folder / f"{name}.csv", index=False)
        related += ["--related", folder / f"{name}.csv"]

    def run(command: str, *arguments: object) -> harness.Cost:
        return harness.run(
            harness.COMMAND, command, case.task, *arguments, *related, "--artifacts", folder
        )

    first = given.table[: len(given.table) * 4 // 5] if case.refreshed else given.table
    first.to_csv(file, index=False)
    training, refresh = run("train", file, *case.flags.split(), "--promote", "--force"), ""
    if case.refreshed:
        given.table.to_csv(file, index=False)
        refresh = f"{run('refresh', file).seconds:.0f}"
    with open_output(f"{database}#input", []) as output:
        output.write_frames([pl.read_csv(file, infer_schema_length=None)])
    scoring = run("score", file, "-o", folder / "scores.csv")
    nightly = run("score", f"{database}#input", "-o", f"{database}#scores", "--database", database)
    trained = f"{training.seconds:.0f} s, {training.megabytes:,.0f} MB"
    return [trained, refresh, f"{scoring.seconds:.1f}", f"{nightly.seconds:.1f}"]


def in_python(case: Case, given: Input, folder: Path) -> str:
    model = propensity.load(case.task, artifacts=folder)
    return milliseconds(*[partial(model.predict, given.table, related=given.related)] * 3)


def over_http(case: Case, given: Input, folder: Path) -> list[str]:
    with harness.our_server(folder) as running, harness.our_client(running) as client:

        def post(route: str, query: str, body: bytes) -> None:
            kind = "application/json" if body.startswith((b"{", b"[")) else "text/csv"
            url = f"/{route}/{case.task}?{query}"
            answer = client.post(url, content=body, headers={"Content-Type": kind})
            assert answer.is_success, answer.text
            assert answer.headers.get("X-Rows-Failed", "0") == "0", answer.text[:1000]

        def timed(route: str, query: str, bodies: list[bytes]) -> str:
            return milliseconds(*(partial(post, route, query, body) for body in bodies))

        record = given.records[0]
        singles = [json.dumps(each).encode() for each in given.records[:100]]
        cells = [
            timed("predict", "", singles),
            timed("predict", "reasons=3", singles),
            timed("batch", "", [json.dumps(given.records).encode()] * 3),
            # One file cannot hold related tables.
            ""
            if given.related
            else timed("batch", "format=csv", [(folder / "input.csv").read_bytes()] * 3),
        ]
        events = [event for each in given.records for event in each.get("events", ())]
        if events:
            heavy = (events * (_HEAVY_EVENTS // len(events) + 1))[:_HEAVY_EVENTS]
            record = record | {"events": record["events"] + heavy}
        cells.append(timed("predict", "", [json.dumps(record).encode()] * 3) if events else "")
        return [*cells, f"{harness.resident_megabytes(running.process.pid):,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    chosen = parser.parse_args()
    print(f"--help: {harness.run(harness.COMMAND, '--help').seconds:.2f} s")
    harness.print_header(*_COLUMNS)
    with running_postgres(durable=True) as postgres:
        for name in chosen.cases:
            case, given = CASES[name], CASES[name].make()
            with harness.scratch() as folder:
                harness.print_row(
                    name,
                    f"{len(given.table):,}",
                    *by_command(case, given, folder, postgres.new_database()),
                    in_python(case, given, folder),
                    *over_http(case, given, folder),
                )


if __name__ == "__main__":
    main()
