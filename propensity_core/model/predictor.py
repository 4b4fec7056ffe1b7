"""A loaded version, ready to score."""

import math
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from propensity_core.arrays import Floats
from propensity_core.errors import InputError, listed, option, shown
from propensity_core.model.artifact import REPORT, read_artifact
from propensity_core.model.blend import UpliftOf
from propensity_core.model.drift import FieldDrift, Reference
from propensity_core.model.explainer import Explainer
from propensity_core.model.preprocessor import Result, preprocessor_of
from propensity_core.model.scores import Scores
from propensity_core.schema.fields import Rules
from propensity_core.schema.json_schema import JsonSchema
from propensity_core.schema.rows import Rows
from propensity_core.scoring.lists import (
    GROUP,
    VALUE_AT_RISK,
    assign_groups,
    read_worth,
    sent_cells,
)
from propensity_core.scoring.options import ScoreOptions
from propensity_core.settings import Settings
from propensity_core.sources.documents import Expected
from propensity_core.sources.reader import Source
from propensity_core.sources.table import Table

if TYPE_CHECKING:
    from propensity_core.model.related_preprocessor import RelatedPreprocessor, Scorer

_PLACE_AND_DAY: dict[str, JsonSchema] = {
    "as_of": {
        "type": "string",
        "format": "date",
        "description": "The day that the score speaks for.",
    },
    "percentile": {
        "type": ["number", "null"],
        "description": "In a file or a ranked list: the place within it, 100 for the best.",
    },
}
_UPLIFT: JsonSchema = {
    "type": ["number", "null"],
    "description": "The probability with the offer, less `probability`, which is that without.",
}
_BASE_UPLIFT: JsonSchema = {
    "type": "number",
    "description": "With `reasons`, which then explain the uplift: a typical customer's.",
}


class Predictor:
    """Scores rows with one stored version. Every caller goes through it."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        artifact = read_artifact(folder)
        self.folder = folder
        self.name, self.version = folder.parent.name, folder.name
        self.manifest, self.blend = artifact.manifest, artifact.blend
        self.report = artifact.files.get(REPORT)
        self.schema = self.manifest.record
        self.preprocessor = preprocessor_of(artifact, settings)
        self.expected = Expected(self.schema.vocabularies, events=bool(self.manifest.log))
        self.reference = Reference.of(
            self.schema.fields,
            self.manifest.profiles,
            self.preprocessor.monitored,
            self.preprocessor.recent,
        )
        explained = UpliftOf(self.blend) if self.blend.offer else self.blend
        self.explainer = Explainer(self.manifest, explained)
        own = dict(self.preprocessor.extras) | ({"uplift": _UPLIFT} if self.blend.offer else {})
        self.rankable = ["probability", *(name for name in own if "number" in own[name]["type"])]
        """The columns that a list can be ranked by with no further option."""
        asked = {"value_at_risk": own.get("value_at_risk", VALUE_AT_RISK), "group": GROUP}
        asked |= {"base_uplift": _BASE_UPLIFT} if self.blend.offer else {}
        self.extras = own | _PLACE_AND_DAY | asked
        """The JSON Schema of each column that an answer may have beside the probability."""
        self._is_dated = bool(self.manifest.log or self.schema.is_dated)
        # Negated and ascending, so that a search counts the cuts above a score.
        self._cuts = -np.array([math.inf, *self.manifest.deciles[::-1]])

    @cached_property
    def _base(self) -> dict[str, float]:
        base = {"base_probability": float(self.blend.probability(self.schema.typical)[0])}
        return base | ({"base_uplift": self.explainer.base} if self.blend.offer else {})

    @property
    def is_sample(self) -> bool:
        """Whether this is one of the models that come with the package."""
        return self.version.startswith("sample")

    def with_related(self, sources: Mapping[str, Source], rules: Rules) -> "Predictor":
        """A copy that finds its customers' related rows in these sources."""
        if not sources:
            return self
        if not (related := self._related):
            raise InputError(f"{self.name} was trained with no `related` table, so it takes none")
        joined = copy(self)
        joined.preprocessor = related.reading(sources, rules)
        return joined

    def map_backtest(
        self, table: Table, rules: Rules, function: "Scorer[Result]", trained_to: int
    ) -> Iterator[Result]:
        """For a model of a log: its rows at every cutoff since the day `trained_to`."""
        assert self.preprocessor.engine is not None
        mapper = partial(self.preprocessor.engine.map_backtest, trained_to=trained_to)
        if related := self._related:
            return related.map_joined(mapper, table, rules, function)
        return mapper(table, rules, function)

    @property
    def _related(self) -> "RelatedPreprocessor | None":
        return cast("RelatedPreprocessor", self.preprocessor) if self.schema.related else None

    def score_record(self, record: object, options: ScoreOptions) -> Scores:
        """One record's answer, which holds any errors of the record."""
        rows = self.preprocessor.read_record(record, options.rules)
        if options.worth is None:
            return self.score(rows, options)
        cells = sent_cells([record], options.worth)
        worth = read_worth(self.schema, rows, options.worth, cells, options.rules)
        return self.score(rows, options, worth=worth)

    def score(
        self,
        rows: Rows,
        options: ScoreOptions,
        checkpoint: Callable[[], None] | None = None,
        *,
        worth: Floats | None = None,
    ) -> Scores:
        """Each row's answer, with its reasons if the options ask for them."""
        if options.within and "return_probability" not in self.rankable:
            raise InputError(
                f"`within` sets the span of return_probability, which {self.name} does not give; "
                "train a model on a churn log"
            )
        if options.holdout:
            assign_groups(rows, self.name, options.holdout)
        if rows.days is None and (self._is_dated or options.as_of):
            rows.days = np.full(len(rows), options.rules.day)
        if self.blend.offer:
            probability, uplift = self.blend.with_uplift(rows.values)
            rows.extras["uplift"] = np.where(rows.scorable(), uplift, np.nan)
        else:
            probability = self.blend.probability(rows.values)
        if rows.errors or rows.unscored is not None:
            probability[~rows.scorable()] = np.nan
        self.preprocessor.derive(rows, probability, options)
        if worth is not None:
            rows.extras["value_at_risk"] = probability * worth
        threshold = self.manifest.threshold if options.threshold is None else options.threshold
        decile = self._cuts.searchsorted(-probability)
        scores = Scores(rows, probability, probability >= threshold, decile)
        if options.reasons:
            self.explain(scores, options, checkpoint)
        return scores

    def explain(
        self, scores: Scores, options: ScoreOptions, checkpoint: Callable[[], None] | None = None
    ) -> None:
        """Add the reasons. That is slow, so `checkpoint` gets many chances to stop it."""
        explained = scores.column("uplift" if self.blend.offer else "probability")
        scores.base = self._base
        scores.reasons = self.explainer.reasons(scores.rows, explained, options, checkpoint)

    def check_ranking(self, name: str, options: ScoreOptions) -> None:
        """Refuse to rank by a column that the answer will not have."""
        given = dict.fromkeys([*self.rankable, *["value_at_risk"] * bool(options.worth)])
        if name not in given:
            remedy = f"; {option('worth', 'COL')} adds it" if name == "value_at_risk" else ""
            raise InputError(
                f"cannot rank by {shown(name)}: {self.name} gives only {listed([*given])}{remedy}"
            )

    def merit(self, scores: Scores, name: str) -> Floats:
        """A number column of the answer, turned so that the best rows have the highest."""
        uplift = self.manifest.uplift
        return scores.column(name) * (uplift.sign if uplift and name == "uplift" else 1)

    def tally(self, scores: Scores) -> Floats:
        """The baseline's counts over the rows that have a score."""
        usable, values = ~np.isnan(scores.probability), scores.rows.values
        return self.reference.tally(values if usable.all() else values[:, usable])

    def drift(self, tally: Floats, table: Table | None, *, dated: bool) -> list[FieldDrift]:
        """How the rows of some tallies differ from training's. `table` has been read to its end."""
        drift = self.reference.compare(tally, dated=dated)
        if table is None or not table.alarms:
            return drift
        # The file's own column says more than the features that follow from it.
        named: list[FieldDrift] = [
            {"field": name, "psi": 0.0, "level": "large", "alarm": alarm}
            for name, alarm in table.alarms.items()
        ]
        return named + [found | {"alarm": None} for found in drift]

    def warm_up(self) -> None:
        """Load every kernel, so that no request waits for one."""
        example = self.preprocessor.example()
        self.score_record(example, ScoreOptions())
        rows = self.preprocessor.read_records([example] * 32, Rules())
        self.reference.tally(rows.values)
        self.score(rows, ScoreOptions())
        self.explainer.warm_up()
