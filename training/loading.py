"""Hands a file to the loader for its kind, and refuses the options of any other kind."""

from dataclasses import fields

from app.errors import InputError
from app.records.files.reader import Source, open_table
from app.records.names import Names
from app.scoring.manifest import Task
from app.settings import Settings
from training.dataset import Dataset
from training.logs.options import LogOptions
from training.options import TableOptions
from training.progress import Progress
from training.tables.loading import load_table

_FOR_ANY_FILE = ("as_of", "notation", "seed")
_FOR_REPURCHASE = ("--labels", "--purchase", "--warm-up")


def load_dataset(
    task: Task,
    source: Source,
    table_options: TableOptions,
    log_options: LogOptions,
    settings: Settings,
    progress: Progress,
    *,
    events: bool,
) -> Dataset:
    if not events:
        with open_table(source, settings) as table:
            if task != "repurchase" or not Names(table.columns).find(["activity_log"]):
                _refuse(_flags(log_options), "is for a log; add --events if this file is one")
                return load_table(table, task, table_options)
    if task == "bank":
        raise InputError("--events is for churn and repurchase; a bank model trains on a table")
    _refuse(_flags(table_options), "is for a table; a log's columns are named by --column ROLE=COL")
    if task == "repurchase":
        from training.repurchase.loading import load_repurchase_log

        return load_repurchase_log(source, log_options, settings, progress)
    _refuse([f for f in _flags(log_options) if f in _FOR_REPURCHASE], "is for repurchase")
    from training.churn.loading import load_churn_log

    return load_churn_log(source, log_options, settings, progress)


def _flags(options: TableOptions | LogOptions) -> list[str]:
    """The flags that were given."""
    default = type(options)()
    names = [slot.name for slot in fields(options) if slot.name not in _FOR_ANY_FILE]
    given = [name for name in names if getattr(options, name) != getattr(default, name)]
    return ["--" + name.replace("_", "-").replace("columns", "column") for name in given]


def _refuse(flags: list[str], why: str) -> None:
    if flags:
        raise InputError(f"{flags[0]} {why}")
