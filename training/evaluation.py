"""Measures stored versions on a file with known outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from app.arrays import Array, Bools, Floats, Ints
from app.errors import InputError, describe, shown
from app.records.dates import day_of, today
from app.records.files.reader import Source, open_table
from app.records.layout import is_dated
from app.records.names import Names, no_such_column
from app.records.rows import Rows
from app.scoring.artifact import sha256
from app.scoring.manifest import Metrics
from app.scoring.model import Model
from app.scoring.options import ScoreOptions
from app.settings import Settings
from training import metrics
from training.sketch import row_hashes, share_seen
from training.tables.target import read_outcomes
from training.tables.times import days_since_snapshot

SHARES = (0.05, 0.1, 0.2, 0.3, 0.5)

_SUSPICIOUS_OVERLAP = 0.3


@dataclass(frozen=True)
class Result:
    version: str
    metrics: Metrics
    gap_margin: float
    """Half of the 95% interval of this AUC less the first version's."""
    gains: Floats
    bins: tuple[Floats, Floats, Ints]


@dataclass(frozen=True)
class Evaluation:
    results: list[Result]
    warnings: list[str]
    notes: list[str]


class _Scored(NamedTuple):
    probability: Floats
    decision: Bools
    hashes: Array
    outcomes: pl.Series
    first_error: str
    tally: Floats


def evaluate(
    models: Sequence[Model],
    source: Source,
    options: ScoreOptions,
    settings: Settings,
    *,
    target: str | None,
    positive: str | None,
) -> Evaluation:
    """Every version is measured on the same rows: those that all of them can score."""
    trained = models[0].manifest.outcome
    notes: list[str] = []
    options = _dated(models, source, options, settings, notes)
    scored = [_score(m, source, options, settings, target or trained.column, notes) for m in models]
    if (log := models[0].manifest.log) and log.horizon and scored[0].outcomes.is_null().all():
        remedy = f"give an --as-of at least {log.horizon} days before its last day"
        raise InputError(f"the log does not yet show the outcomes; {remedy}")
    known, _ = read_outcomes(scored[0].outcomes, positive or trained.positive)
    failed = np.isnan([each.probability for each in scored]).any(axis=0)
    if failed.any():
        example = next(filter(None, (each.first_error for each in scored)), "already decided")
        notes.append(f"left out {failed.sum():,} row(s) with no score ({example})")
    if unlabelled := (np.isnan(known) & ~failed).sum():
        notes.append(f"left out {unlabelled:,} row(s) whose outcome is not known")
    used = ~failed & ~np.isnan(known)
    outcomes = known[used] == 1
    if outcomes.all() or not outcomes.any():
        raise InputError(f"the usable rows do not have both outcomes; {'; '.join(notes)}")

    influences = [metrics.auc_influence(outcomes, each.probability[used]) for each in scored]
    results = [
        Result(
            model.version,
            metrics.measure(outcomes, each.probability[used], each.decision[used]),
            metrics.margin_of_error(influence - influences[0]),
            metrics.gains(outcomes, each.probability[used], np.array(SHARES)),
            metrics.calibration(outcomes, each.probability[used]),
        )
        for model, each, influence in zip(models, scored, influences, strict=True)
    ]
    checksum = sha256(source.path)
    warnings: list[str | None] = []
    for model, each in zip(models, scored, strict=True):
        drift = model.baseline.compare(each.tally, dated=True)
        warnings += [f"{found['field']} {found['alarm']}" for found in drift if found["alarm"]]
        warnings.append(_overlap(model, each.hashes[used], checksum))
    distinct = list(filter(None, dict.fromkeys(warnings)))
    return Evaluation(results, distinct, list(dict.fromkeys(notes)))


def _dated(
    models: Sequence[Model],
    source: Source,
    options: ScoreOptions,
    settings: Settings,
    notes: list[str],
) -> ScoreOptions:
    """A file with known outcomes is never of today, so its day is found as in training."""
    model = next((m for m in models if m.schema.date_lines and not m.manifest.log), None)
    if model is None:
        return options
    lines = model.schema.date_lines
    with open_table(source, settings) as table:
        if is_dated(table.columns, options.rules):
            return options
        parts = model.intake.map_table(table, options.rules, lambda rows, _: rows.values[lines])
        ages = np.concatenate(list(parts), axis=1)
    names = [model.schema.fields[line].name for line in lines]
    day = day_of(today() - days_since_snapshot(dict(zip(names, ages, strict=True))))
    notes.append(f"dates are aged to {day}, the latest date in the file; --as-of overrules")
    return ScoreOptions.model_validate(options.model_dump() | {"as_of": day})


def _score(
    model: Model,
    source: Source,
    options: ScoreOptions,
    settings: Settings,
    target: str,
    notes: list[str],
) -> _Scored:
    def score(rows: Rows, cells: pl.DataFrame) -> _Scored:
        column = Names(cells.columns).first([target])
        if column is None:
            missing = no_such_column(target, cells.columns)
            raise InputError(f"{missing} Name the outcome with --target")
        scores = model.score(rows, options)
        error = describe(next(iter(rows.errors.values()), []))
        hashes = row_hashes(model.schema, rows.values)
        tally = model.tally(scores)
        return _Scored(scores.probability, scores.decision, hashes, cells[column], error, tally)

    with open_table(source, settings) as table:
        parts = list(model.intake.map_table(table, options.rules, score))
        notes += table.notes
    probability, decision, hashes, outcomes, errors, tallies = zip(*parts, strict=True)
    arrays = np.concatenate(probability), np.concatenate(decision), np.concatenate(hashes)
    error = next(filter(None, errors), "")
    return _Scored(*arrays, pl.concat(outcomes), error, np.sum(tallies, axis=0))


def _overlap(model: Model, hashes: Array, checksum: str) -> str | None:
    origin = model.manifest.origin
    flattered = (
        f"so its figures flatter it; on held-out rows its AUC is {model.manifest.metrics.auc:.4f}"
    )
    if checksum == origin.sha256:
        return f"this is the training file of {model.version}, {flattered}"
    if (share := share_seen(origin.row_sketch, hashes)) > _SUSPICIOUS_OVERLAP:
        where = f"{shown(origin.file)}, the training file of {model.version}"
        return f"about {share:.0%} of these rows are also in {where}, {flattered}"
    return None
