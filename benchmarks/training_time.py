"""How long training takes: on tiny inputs, under a time budget, and on a Dask cluster."""

import sys
from pathlib import Path

from benchmarks import harness
from benchmarks.sweep_cases import CASES
from benchmarks.tables import TABLES

_BUDGETS = (
    ("mlc", 10, "--shuffled"),
    ("uci", 20, "--ordered"),
    ("cell2cell", 20, "--shuffled"),
    ("tianchi", 20, "--shuffled --learning-curve"),
)
_IMPORTS = "import lightgbm, numba, pandas, polars, pydantic, sklearn.linear_model, xgboost"


def main() -> None:
    parts = {"tiny": _tiny, "budget": _budget, "cluster": _cluster}
    parser = harness.arguments(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    chosen = parser.parse_args()
    harness.print_header("Run", "Seconds")
    for part in chosen.parts:
        with harness.scratch() as folder:
            parts[part](chosen.data, folder)


def _tiny(_data: Path, folder: Path) -> None:
    imports = harness.run(sys.executable, "-c", _IMPORTS)
    harness.print_row("Importing the libraries alone", f"{imports.seconds:.1f}")
    for name in ("table-small", "churn-log-small", "repurchase-small"):
        case = CASES[name]
        case.make().table.to_csv(folder / "tiny.csv", index=False)
        _train(name, folder, case.task, folder / "tiny.csv", *case.flags.split())


def _budget(data: Path, folder: Path) -> None:
    for name, seconds, validation in _BUDGETS:
        flags = *validation.split(), "--time-budget", seconds
        _train(
            f"{name} {validation}, budget {seconds}", folder, *_table(name, data, folder), *flags
        )
    log = "churn", data / "events" / "CDNOW_master.txt", "--events", "--horizon", 90
    _train("CDNOW, budget 20", folder, *log, "--time-budget", 20)
    test = "bank", data / "campaigns" / "starbucks.csv.gz", "--target", "purchase"
    _train(
        "Starbucks, budget 15",
        folder,
        *test,
        "--treatment",
        "Promotion",
        "--control",
        "No",
        "--time-budget",
        15,
    )


def _cluster(data: Path, folder: Path) -> None:
    from distributed import LocalCluster

    job = *_table("tianchi", data, folder), "--shuffled"
    options = {"host": "127.0.0.1", "threads_per_worker": 1, "dashboard_address": None}
    for workers in (1, 2):
        with LocalCluster(n_workers=workers, worker_dashboard_address=None, **options) as cluster:
            with cluster.get_client() as client:
                client.run(_import_training)
            where = "--scheduler", cluster.scheduler_address
            _train(f"tianchi, {workers} worker(s)", folder, *job, *where)


def _import_training() -> None:
    """As a standing cluster's workers have."""
    import training.pipeline  # noqa: F401


def _table(name: str, data: Path, folder: Path) -> list[object]:
    table = TABLES[name]
    table.split(data)[0].to_csv(folder / "training.csv", index=False)
    return [table.task, folder / "training.csv", *table.flags()]


def _train(label: str, folder: Path, *arguments: object) -> None:
    cost = harness.run(harness.COMMAND, "train", *arguments, "--artifacts", folder / "store")
    harness.print_row(label, f"{cost.seconds:.1f}")


if __name__ == "__main__":
    main()
