"""The one trainer: from any task's examples to a version in the store."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from importlib import import_module
from importlib.metadata import version as installed_version

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from propensity_core.arrays import Floats
from propensity_core.errors import InputError
from propensity_core.fairness import Audit, Listed
from propensity_core.model.artifact import REPORT, Artifact
from propensity_core.model.drift import histogram_of
from propensity_core.model.manifest import Manifest, Origin
from propensity_core.store import Store
from propensity_core.text.dates import day_of
from propensity_core.text.names import Names
from training.choices import Progress
from training.dataset import Audited, Dataset
from training.fitting.calibration import threshold_rule
from training.fitting.ensemble import Fitted, HeldOut
from training.fitting.export import export
from training.fitting.level import describes_period
from training.fitting.planning import for_fitting
from training.fitting.uplift import fit_and_judge_uplift, measure_uplift
from training.job import Job
from training.related.selection import choosing_split
from training.report.document import mean_effects, render_report
from training.report.learning import learning_curve
from training.tables.target import means_the_reverse
from training.tasks import find_task
from training.validation.audit import audits, is_protected, top_fifth
from training.validation.judging import Judgement, fit_and_judge, scores_by_cutoff, verdict_on
from training.validation.sketch import sketch_of
from training.validation.splits import forward_splits

_LIBRARIES = ("numpy", "numba", "sklearn", "lightgbm", "xgboost", "catboost")
_CURVE_SHARE = 0.4
_OF_THE_PERIOD = "it describes the period, and so cannot tell its customers apart"


def in_time(dataset: Dataset, job: Job) -> Dataset:
    """The examples without the fields that only tell one period from another."""
    if dataset.log:
        return replace(
            dataset, times=None if dataset.cutoffs is None else dataset.cutoffs.astype(float)
        )
    if dataset.times is None:
        return dataset
    if not forward_splits(dataset):
        note = "too few of its early or late rows have each outcome to validate forward in time"
        if job.options.get("time") or job.options.get("ordered"):
            raise InputError(f"{job.source.name}: {note}")
        return replace(dataset, times=None, timed_by=None, notes=[*dataset.notes, note])
    kept = Names(job.options.get("keep", ()))
    reasons = {
        field.name: _OF_THE_PERIOD
        for field, values in zip(dataset.schema.fields, dataset.values, strict=True)
        if not kept.find(field.spellings) and describes_period(field, values, dataset.times)
    }
    return dataset.without(reasons) if len(reasons) < len(dataset.values) else dataset


def train(dataset: Dataset, job: Job, store: Store, progress: Progress) -> str:
    """Add a version to the store, and give its name. It is not yet live."""
    whole, uplift = for_fitting(dataset, job.fitting), None
    options = whole.within(1 - _CURVE_SHARE * whole.learning_curve)
    fitted: Fitted
    with repeatable():
        if dataset.treated is None:
            fitted, verdict = fit_and_judge(dataset, options, progress)
            if dataset.schema.related and not verdict.periods:
                verdict = _on_the_other_half(dataset, verdict, options.seed)
            merit = verdict.held_out.probability
        else:
            # What pays is then the uplift, so costs have no say in the probability's threshold.
            options = replace(options, cost=None, value=None)
            fitted, verdict = fit_and_judge_uplift(dataset, options, progress)
            lowers = (job.task == "churn") != means_the_reverse(dataset.outcome)
            uplift = measure_uplift(dataset, fitted.judged, lowers=lowers)
            merit = uplift.sign * fitted.judged.uplift[~dataset.treated[fitted.judged.rows]]
        curve = None
        if options.learning_curve:
            curve = learning_curve(dataset, whole.within(_CURVE_SHARE), progress)
        progress.start("Exporting")
        blend, fields = fitted.export(), dataset.schema.fields
        cutoffs = scores_by_cutoff(dataset, fitted.held_out, verdict.held_out)
        held_out, judge = verdict.held_out, dataset.judge_returns
        returns = judge(held_out.rows, held_out.probability, verdict.past) if judge else None
        effects = mean_effects(blend, dataset)
        manifest = Manifest(
            task=job.task,
            created=now(),
            method=options.method,
            origin=origin_of(dataset, job),
            outcome=dataset.outcome,
            wording=find_task(job.task).wording.of(dataset.outcome),
            record=dataset.schema,
            log=dataset.log
            and dataset.log.model_copy(update={"cutoffs": cutoffs, "returns": returns}),
            left_out=dataset.left_out,
            profiles=[
                histogram_of(field, values, dataset.outcomes)
                for field, values in zip(fields, dataset.values, strict=True)
            ],
            importance=effects.round(6).tolist(),
            threshold=fitted.threshold,
            threshold_rule=threshold_rule(options),
            deciles=fitted.deciles,
            validation=verdict.validation,
            metrics=verdict.metrics,
            periods=verdict.periods,
            leaderboard=fitted.leaderboard,
            uplift=uplift,
            fairness=_fairness(dataset, held_out, merit),
        )
        report = render_report(job.name, manifest, dataset, held_out, job.fitting, curve)
        artifact = Artifact(manifest, blend, {**dataset.files, REPORT: report})
        with store.new_version(job.name) as (version, folder):
            export(artifact, fitted, dataset, folder)
    return version


def _on_the_other_half(dataset: Dataset, verdict: Judgement, seed: int) -> Judgement:
    """Without the rows that chose the related features, which would flatter them."""
    split, all_rows = choosing_split(dataset, seed), verdict.held_out
    kept = np.isin(all_rows.rows, split.later)
    held_out = HeldOut(all_rows.rows[kept], all_rows.probability[kept], all_rows.decisions[kept])
    validation = f"{verdict.validation}, on the half that did not choose the related features"
    return verdict_on(dataset, held_out, validation, [split])


def _fairness(dataset: Dataset, held_out: HeldOut, merit: Floats) -> list[Audit]:
    fields, rows = zip(dataset.schema.fields, dataset.values, strict=True), held_out.rows
    columns = dataset.audited or [Audited(f, line) for f, line in fields if is_protected(f.name)]
    selected = top_fifth(merit, held_out.periods)
    listed = Listed(selected, held_out.decisions, held_out.probability, dataset.outcomes[rows])
    return audits(columns, rows, listed, dataset.groups[rows])


@contextmanager
def repeatable() -> Iterator[None]:
    """One thread for each fit, so that a model does not depend on the number of cores."""
    with threadpool_limits(1), warnings.catch_warnings():
        # Held-out loss decides when a fit has gone far enough, not the solver's own test.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "Using the fractional value max_samples")
        yield


def now() -> datetime:
    """The moment to record for a new version."""
    return datetime.now(UTC).replace(microsecond=0)


def origin_of(dataset: Dataset, job: Job) -> Origin:
    """What a manifest keeps of the data and the options."""
    libraries = {name: import_module(name).__version__ for name in _LIBRARIES}
    dated = dataset.times is not None and dataset.in_days
    return Origin(
        file=job.source.name,
        sha256=job.source.checksum(),
        rows=len(dataset),
        command=job.command,
        options=job.stored,
        seed=job.fitting.seed,
        libraries={"propensity": installed_version("propensity")} | libraries,
        credit=job.options.get("credit", ""),
        timed_by=dataset.timed_by,
        last_day=day_of(dataset.times.max()) if dated else None,  # type: ignore[union-attr]
        row_sketch=sketch_of(dataset.schema, dataset.values),
    )
