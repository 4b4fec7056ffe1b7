"""`propensity train`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from app.errors import InputError
from cli import shared

_COLUMNS, _METHOD, _DECISION, _JUDGING = "Columns", "Method", "Decision", "Validation"


def _text(about: str, panel: str, metavar: str = "COL") -> object:
    return Option(metavar=metavar, help=about, rich_help_panel=panel)


def train(
    task: Annotated[Literal["bank", "churn", "repurchase"], Argument(help="What to predict.")],
    file: shared.File,
    name: Annotated[str | None, Option(help="The model's name. Default: the task's.")] = None,
    promote: Annotated[bool, Option("--promote", help="Make this version live.")] = False,
    seed: Annotated[int, Option(min=0, max=2**30, help="One seed gives one model.")] = 0,
    credit: Annotated[str, Option(help="The data's source and terms, kept with the model.")] = "",
    as_of: shared.AsOf = None,
    artifacts: shared.Artifacts = None,
    target: Annotated[str | None, _text("The outcome.", _COLUMNS)] = None,
    positive: Annotated[str | None, _text("The outcome to predict.", _COLUMNS, "VALUE")] = None,
    id: Annotated[str | None, _text("The customer's id.", _COLUMNS)] = None,  # noqa: A002
    ignore: Annotated[list[str] | None, _text("Leave a column out.", _COLUMNS)] = None,
    keep: Annotated[
        list[str] | None, _text("Use a column that would be left out.", _COLUMNS)
    ] = None,
    category: Annotated[list[str] | None, _text("Read a column as categories.", _COLUMNS)] = None,
    number: Annotated[list[str] | None, _text("Read a column as numbers.", _COLUMNS)] = None,
    method: Annotated[
        str,
        _text("auto, bagging, mlp, ibrf, logistic, forest, lightgbm or xgboost.", _METHOD, "NAME"),
    ] = "auto",
    param: Annotated[
        list[str] | None, _text("Set a method's parameter.", _METHOD, "NAME=VALUE")
    ] = None,
    layers: Annotated[str | None, _text("The MLP's hidden layers.", _METHOD, "64,32")] = None,
    activation: Annotated[str | None, _text("relu, logistic or tanh.", _METHOD, "NAME")] = None,
    rate: Annotated[float | None, _text("The learning rate.", _METHOD, "RATE")] = None,
    tune: Annotated[
        bool, Option("--tune", help="Search for better parameters.", rich_help_panel=_METHOD)
    ] = False,
    time_budget: Annotated[
        float | None,
        Option(
            min=1, metavar="SECONDS", help="Plan to take about this long.", rich_help_panel=_METHOD
        ),
    ] = None,
    folds: Annotated[
        int | None, Option(min=2, max=50, help="Default: 3 to 5.", rich_help_panel=_JUDGING)
    ] = None,
    time: Annotated[str | None, _text("Judge on the latest rows by this column.", _JUDGING)] = None,
    ordered: Annotated[
        bool, Option("--ordered", help="Judge on the file's last rows.", rich_help_panel=_JUDGING)
    ] = False,
    learning_curve: Annotated[
        bool,
        Option("--learning-curve", help="Add it to the report; slower.", rich_help_panel=_JUDGING),
    ] = False,
    threshold: Annotated[
        float | None, Option(min=0, max=1, help="Default: the best F1.", rich_help_panel=_DECISION)
    ] = None,
    cost: Annotated[float | None, _text("What a contact costs.", _DECISION, "AMOUNT")] = None,
    value: Annotated[float | None, _text("What a success is worth.", _DECISION, "AMOUNT")] = None,
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
    decimal: shared.Decimal = None,
    dates: shared.Dates = None,
) -> None:
    """Train a model on a file, and add it to the artifacts as a new version."""
    from app.records.files.reader import Source, open_table
    from app.scoring.options import notation_of
    from app.scoring.store import Store, check_name
    from cli import summaries
    from cli.terminal import progress_shown, say
    from training.options import FitOptions, Parameters, TableOptions
    from training.planning import check_method
    from training.release import release_trained
    from training.tables.loading import load_table
    from training.threshold import threshold_rule
    from training.train import Job
    from training.train import train as run

    named: Parameters = {"layers": layers, "activation": activation, "rate": rate}
    options = FitOptions(
        method=method,
        parameters={**_pairs("param", param), **{k: v for k, v in named.items() if v is not None}},
        seed=seed,
        folds=folds,
        tune=tune,
        learning_curve=learning_curve,
        time_budget=time_budget,
        threshold=threshold,
        cost=cost,
        value=value,
    )
    table_options = TableOptions(
        target=target,
        positive=positive,
        id=id,
        ignore=tuple(ignore or ()),
        keep=tuple(keep or ()),
        category=tuple(category or ()),
        number=tuple(number or ()),
        time=time,
        ordered=ordered,
        as_of=as_of and as_of.date(),
        notation=notation_of(decimal, dates),
    )
    job = Job(
        task=task, name=name or task, file=file, command=_command(), options=options, credit=credit
    )
    check_name(job.name)
    check_method(options)
    threshold_rule(options)
    settings = shared.settings_with(artifacts)
    store = Store.for_training(settings.artifacts)
    store.check_writable()

    with progress_shown() as progress:
        progress.start(f"Reading {file.name}")
        with open_table(Source(file, encoding, sheet), settings) as table:
            dataset = load_table(table, task, table_options)
        summaries.say_dataset(dataset)
        version, manifest = run(dataset, job, store, progress)
    summaries.say_results(manifest)
    say(f"\nSaved {store.folder(job.name, version)}")
    say(release_trained(store, job.name, version, promote=promote))


def _pairs(flag: str, given: list[str] | None) -> dict[str, str]:
    for pair in given or ():
        if "=" not in pair:
            raise InputError(f"--{flag} takes NAME=VALUE, not {pair!r}")
    return dict(pair.split("=", 1) for pair in given or ())


def _command() -> str:
    """The command as typed, less its folders, which say nothing to another reader."""
    kept = []
    arguments = iter(sys.argv[1:])
    for argument in arguments:
        if argument in ("--artifacts", "--credit"):
            next(arguments, None)
        elif not argument.startswith(("--artifacts=", "--credit=")):
            is_file = len(argument) < 4096 and "/" in argument and Path(argument).is_file()
            kept.append(Path(argument).name if is_file else argument)
    return shlex.join(["propensity", *kept])
