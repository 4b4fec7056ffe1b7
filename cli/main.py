"""The entry point. Each command imports its machinery when it runs, so `--help` is quick."""

import sys

import typer

from app.errors import InputError
from cli.evaluate import evaluate
from cli.score import score
from cli.serve import serve
from cli.train import train
from cli.versions import models, promote

commands = typer.Typer(
    help="Train and serve subscription, repurchase and churn models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (train, score, serve, evaluate, models, promote):
    commands.command()(command)


def main() -> None:
    try:
        commands(prog_name="propensity")
    except InputError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(
            f"Error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}"
        )
