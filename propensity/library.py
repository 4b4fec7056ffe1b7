"""The Python interface. The command line calls these same objects."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack

import numpy as np
import polars as pl
from pydantic import SecretStr
from typing_extensions import TypedDict

from propensity_core.errors import spelled
from propensity_core.history import recording
from propensity_core.keywords import Day, Names, Text, checked
from propensity_core.memory import release_free_pages
from propensity_core.model.manifest import Manifest, Metrics
from propensity_core.model.predictor import Predictor
from propensity_core.parallel import connected
from propensity_core.release import go_live
from propensity_core.scoring.batch import BatchJob
from propensity_core.scoring.options import BatchOptions, Decimal, Unknown
from propensity_core.settings import Settings, read_settings
from propensity_core.sources.named import Origins, named_sources
from propensity_core.sources.reader import Origin, Source, open_table
from propensity_core.sources.writer import OutputKind
from propensity_core.store import Store
from propensity_core.text.dates import DateOrder
from training.choices import Progress, TableOptions

if TYPE_CHECKING:
    import pandas as pd

    from training.job import TrainOptions
    from training.refresh import Refresh
    from training.validation.evaluation import Evaluation

Folder = str | os.PathLike[str] | None


class ReadKeywords(TypedDict, total=False):
    """How to read a source: the flags of that name, with underscores."""

    unknown: Unknown
    as_of: Day | None
    encoding: str | None
    sheet: str | None
    decimal: Decimal | None
    dates: DateOrder | None
    absent: Literal["error", "empty"]
    percent: Literal["as-trained", "points"]


class ScoreKeywords(ReadKeywords, total=False):
    """The flags of `propensity score`, with underscores."""

    reasons: int
    within: int | None
    worth: str | None
    rank_by: str | None
    holdout: float | None
    threshold: float | None
    carry: Names | None
    top: int | str | None
    submission: bool
    allow_drift: bool


class EvaluateKeywords(ReadKeywords, total=False):
    """The flags of `propensity evaluate`, with underscores."""

    target: Text | None
    positive: Text | None
    treatment: Text | None
    control: Text | None
    offer: Text | None
    audit: Names | None
    related: Origins | None


class _Lenient(TypedDict, total=False):
    """These take more forms in Python than in a query."""

    carry: Names
    as_of: Day


class Model:
    """One stored version of a model. `train` and `load` give it."""

    def __init__(self, folder: Path, settings: Settings, notes: Sequence[str] = ()) -> None:
        self.predictor = Predictor(folder, settings)
        self.name, self.version = self.predictor.name, self.predictor.version
        self.notes = list(notes)
        """What training decided about the data and, last, whether the version went live."""
        self.refresh: Refresh | None = None
        """For the result of `refresh`: whether it changed the live version, and the contest."""
        self._settings = settings

    @property
    def manifest(self) -> Manifest:
        """All that the version says about itself."""
        return self.predictor.manifest

    @property
    def metrics(self) -> Metrics:
        """The figures from rows that the model had not seen."""
        return self.manifest.metrics

    @property
    def live(self) -> bool:
        """Whether this is the version that the service answers with."""
        return Store(self.predictor.folder.parents[1]).live(self.name) == self.version

    def predict(
        self,
        source: Origin,
        *,
        users: Origin | None = None,
        related: Origins | None = None,
        scheduler: str | None = None,
        database: str | None = None,
        **options: Unpack[ScoreKeywords],
    ) -> "pd.DataFrame":
        """Score a frame, a file or a database table, giving the columns of `propensity score`.

        A table's rows keep their frame's index. A row that fails has an `error` and no score.
        `related` gives the tables that training had: one, a list, or a dict by name.
        With a `database`, the scores are also kept in its history.
        The result's `attrs` hold the `notes` and the `drift`.
        """
        import pandas as pd
        import pyarrow as pa

        with (
            self.scoring("parquet", options, users, scheduler, database, related) as (job, chosen),
            open_table(Source(source, chosen.encoding, chosen.sheet), self._settings) as table,
        ):
            parts = [(job.sheet(part), part.numbers) for part in job.parts(table)]
        nullable = {pa.bool_(): pd.BooleanDtype(), pa.int8(): pd.Int8Dtype()}
        scores = pl.concat(sheet for sheet, _ in parts).to_pandas(types_mapper=nullable.get)
        if isinstance(source, pd.DataFrame) and job.summary.row_by_row:
            scores.index = source.index[np.concatenate([numbers for _, numbers in parts])]
        scores.attrs = {"notes": job.summary.notes, "drift": job.summary.drift}
        return scores

    def evaluate(self, source: Origin, **options: Unpack[EvaluateKeywords]) -> "Evaluation":
        """Measure the model on later rows with known outcomes, overall and by period."""
        return compare([self], source, **options)[0]

    @contextmanager
    def scoring(
        self,
        kind: OutputKind,
        options: Mapping[str, Any],
        users: Origin | None,
        scheduler: str | None,
        database: str | None = None,
        related: Origins | None = None,
    ) -> Iterator[tuple[BatchJob, BatchOptions]]:
        """A batch on this model, for a caller that writes the answer itself."""
        chosen, predictor, notes = _batch_options(options), self.predictor, []
        if users is not None:
            # Loaded again, so that these profiles do not outlast the call.
            predictor = Predictor(predictor.folder, self._settings)
            with open_table(Source(users, chosen.encoding), self._settings) as table:
                notes = predictor.preprocessor.update_profiles(table, chosen.rules)
        predictor = predictor.with_related(named_sources(related, chosen.encoding), chosen.rules)
        settings = settings_for(None, database)
        with connected(scheduler), recording(settings, predictor, chosen) as record:
            job = BatchJob(predictor, chosen, kind, record=record)
            job.summary.notes += notes
            yield job, chosen

    def summary(self) -> dict[str, object]:
        """The version and its figures, as `--json` prints them."""
        done = self.refresh
        return {
            "model": self.name,
            "version": self.version,
            "live": self.live,
            "validation": "forward" if self.manifest.is_forward else "shuffled",
            **self.metrics.model_dump(),
            "threshold": self.manifest.threshold,
            "periods": [period.model_dump() for period in self.manifest.periods],
            **self.manifest.model_dump(include={"left_out", "uplift", "fairness"}),
            "notes": list(map(spelled, self.notes)),
        } | ({"changed": done.changed, "contest": done.contest} if done else {})

    def __repr__(self) -> str:
        return f"<Model {self.name} {self.version}: AUC {self.metrics.auc:.4f}>"

    def _repr_html_(self) -> str:
        about = f"{self.name} {self.version}: {self.manifest.method}, {self.manifest.validation}"
        return f"<p>{escape(about)}</p>{self.metrics._repr_html_()}"


def train(
    task: str,
    source: Origin,
    *,
    artifacts: Folder = None,
    scheduler: str | None = None,
    verbose: bool = False,
    **options: "Unpack[TrainOptions]",
) -> Model:
    """Train a model and save it as a new version, which is returned whether or not it went live.

    `task` is bank, churn or repurchase. `source` is a path, a pandas or Polars frame, or a
    database address. The other keywords are the flags of `propensity train`, with underscores.
    """
    from propensity import summaries
    from training import pipeline
    from training.job import Job

    job, settings = Job.of(task, source, options), settings_for(artifacts)
    store = Store.for_training(settings.artifacts)
    store.check_writable()
    with connected(scheduler), _progress(verbose=verbose) as progress:
        dataset = pipeline.in_time(job.examples(settings, progress), job)
        if verbose:
            summaries.say_dataset(dataset)
        version = pipeline.train(dataset, job, store, progress)
    notes = dataset.notes
    del dataset
    release_free_pages()
    model = Model(store.folder(job.name, version), settings, notes)
    replace, force = job.options.get("promote", False), job.options.get("force", False)
    release = go_live(store, model.predictor, settings, replace=replace, force=force)
    model.notes.append(release.message)
    if verbose:
        summaries.say_results(model.predictor)
    return model


def refresh(
    name: str,
    source: Origin | None = None,
    /,
    *,
    database: str | None = None,
    artifacts: Folder = None,
    scheduler: str | None = None,
    verbose: bool = False,
    **options: "Unpack[TrainOptions]",
) -> Model:
    """Retrain with the live version's settings, and give the version that is live afterwards.

    `source` holds all labelled data so far; without one, the history does. The result's `notes`
    say what was done and why.
    """
    from propensity import summaries
    from training.refresh import refresh as run

    settings = settings_for(artifacts, database)
    store = Store.for_training(settings.artifacts)
    store.check_writable()
    with connected(scheduler), _progress(verbose=verbose) as progress:
        done = run(name, source, dict(options), store, settings, progress)
    if verbose:
        summaries.say_refresh(done)
    model = Model(store.folder(name, done.version), settings, done.notes)
    model.refresh = done
    return model


def load(name: str, *, version: str | None = None, artifacts: Folder = None) -> Model:
    """The live version of a model, or the one named. With nothing trained, a sample."""
    settings = settings_for(artifacts)
    return Model(Store.for_scoring(settings.artifacts).folder(name, version), settings)


def compare(
    models: Sequence[Model], source: Origin, **options: Unpack[EvaluateKeywords]
) -> list["Evaluation"]:
    """Evaluate several versions on the same rows: those that all of them can score."""
    from training.job import TrainOptions
    from training.validation.evaluation import evaluate

    roles = EvaluateKeywords.__annotations__.keys() - ReadKeywords.__annotations__.keys()
    chosen = _batch_options({name: given for name, given in options.items() if name not in roles})
    sources, roles = named_sources(options.get("related"), chosen.encoding), roles - {"related"}
    named: Mapping[str, Any] = checked(TrainOptions, {name: options.get(name) for name in roles})
    # A version without related tables may be compared with one that has them.
    takers = [model for model in models if model.manifest.record.related] or models
    predictors = [
        model.predictor.with_related(sources if model in takers else {}, chosen.rules)
        for model in models
    ]
    read = Source(source, chosen.encoding, chosen.sheet)
    return evaluate(predictors, read, chosen, read_settings(), TableOptions(**named))


def settings_for(artifacts: Folder, database: str | None = None) -> Settings:
    """The environment's settings, with this artifacts folder and this history if they are given."""
    given = {
        "artifacts": artifacts and Path(artifacts),
        "database": database and SecretStr(database),
    }
    return read_settings().model_copy(
        update={name: value for name, value in given.items() if value}
    )


def _batch_options(given: Mapping[str, Any]) -> BatchOptions:
    read = checked(_Lenient, {name: given.get(name) for name in _Lenient.__annotations__})
    return checked(BatchOptions, {**given, **read})


@contextmanager
def _progress(*, verbose: bool) -> Iterator[Progress]:
    from propensity.terminal import progress_shown

    with progress_shown() if verbose else nullcontext(Progress()) as progress:
        yield progress
