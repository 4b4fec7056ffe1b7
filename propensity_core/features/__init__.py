"""Features of events up to a cutoff. Each module here defines one `FeatureSet`."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pydantic

from propensity_core.arrays import Array, Floats, Ints, Matrix
from propensity_core.errors import Problem
from propensity_core.events.history import Examples
from propensity_core.events.log import EventLog
from propensity_core.kernels import kernel
from propensity_core.schema.fields import Field, NumberField
from propensity_core.schema.json_schema import JsonSchema
from propensity_core.text.phrases import Phrase

Lines = dict[str, Array]
"""By name, a value for each example."""

MONTH = 30


class FeatureSet(pydantic.BaseModel, frozen=True, arbitrary_types_allowed=True):
    """Named features. Its settings are stored in the artifact, and any tables beside it."""

    watched: ClassVar[tuple[str, ...]] = ()
    """Those that earn a warning when far out of range. The others mostly follow from these."""
    monitored: ClassVar[tuple[str, ...]] = ()
    """Those that show when a column of the log has changed its units."""
    steady: ClassVar[tuple[str, ...]] = ()
    """Those that do not grow with a log, and so move only when the customers do."""

    @cached_property
    def names(self) -> list[str]:
        """Every feature that these settings give."""
        raise NotImplementedError

    @property
    def phrases(self) -> dict[str, Phrase]:
        """By name, each feature in plain words. They may include some that `names` lacks."""
        return {}

    def compute(self, examples: Examples, profiles: Lines) -> Matrix:
        """A line for each of `names`, and a column for each example."""
        raise NotImplementedError

    def of_profiles(self, profiles: Lines, merchants: Ints, cutoffs: Ints) -> Lines:  # noqa: ARG002
        """Those that read a profile. They need no events, so that stored ones can be renewed."""
        return {}

    def cautions(self, examples: Examples) -> dict[str, dict[int, str]]:  # noqa: ARG002
        """By a record's field and by example, warnings of what these features cannot know."""
        return {}

    def field(self, name: str) -> Field:
        """A draft of the model's field for a feature."""
        return NumberField(name=name)

    def files(self) -> dict[str, bytes]:
        """What the artifact must store beside the settings."""
        return {}

    def loaded(self, files: Mapping[str, bytes]) -> Self:  # noqa: ARG002
        """With what `files` stored."""
        return self

    def over_log(self, log: EventLog) -> Self:  # noqa: ARG002
        """With what the other users of a log tell about each."""
        return self

    def over_records(
        self,
        records: Sequence[object],  # noqa: ARG002
    ) -> tuple[Self, dict[int, list[Problem]]]:
        """With what records carry in place of that, and their errors. A position is a user."""
        return self, {}

    def record_schema(self) -> dict[str, JsonSchema]:
        """The keys that `over_records` requires."""
        return {}

    def example(self) -> dict[str, Any]:
        """Made-up values of those keys."""
        return {}

    def stacked(self, lines: Lines) -> Matrix:
        """These lines in the order of `names`."""
        return np.array([lines[name] for name in self.names], np.float32)


def feature_names(sets: Sequence[FeatureSet], profile: Sequence[Field]) -> list[str]:
    """The names of the lines that `compute_features` gives."""
    return [name for own in sets for name in own.names] + [field.name for field in profile]


def compute_features(sets: Sequence[FeatureSet], examples: Examples, profiles: Lines) -> Matrix:
    """Every set's features and then the profile's fields, in training and in serving alike."""
    if not len(examples):
        return np.empty((len(feature_names(sets, ())) + len(profiles), 0), np.float32)
    blocks = [own.compute(examples, profiles) for own in sets]
    return np.vstack([*blocks, *profiles.values()])


def topic(name: str, **templates: str) -> dict[str, Phrase]:
    """The phrases of near twins, which add up to one reason. The plainest comes first."""
    return {feature: Phrase(template, name) for feature, template in templates.items()}


def named(prefix: str, lines: Lines) -> Lines:
    """With a prefix before each name."""
    return {f"{prefix}_{name}": values for name, values in lines.items()}


@kernel
def ratio(part: Array, whole: Array) -> Floats:
    """Empty where the whole is 0."""
    ratios = np.empty(len(whole))
    for at in range(len(whole)):
        ratios[at] = part[at] / whole[at] if whole[at] != 0 else np.nan
    return ratios


def means(lines: Lines, owner: Ints, known: Array, count: int) -> Lines:
    """For each of `count` examples, the mean over those of its events that are `known`."""
    values = np.array(list(lines.values()))
    usable = known & ~np.isnan(values)
    cells = (np.arange(len(values))[:, None] * count + owner)[usable]
    size = len(values) * count
    found = ratio(np.bincount(cells, values[usable], size), np.bincount(cells, minlength=size))
    return dict(zip(lines, found.reshape(-1, count), strict=True))
