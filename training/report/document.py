"""Fills in the report's templates."""

import re
from collections.abc import Sequence
from importlib.resources import files

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from app.scoring.blend import Blend
from app.scoring.manifest import Manifest
from app.scoring.wording import wording_of
from training.dataset import Dataset
from training.fitting import HeldOut
from training.options import FitOptions
from training.report.campaign import PER, Campaign
from training.report.cutoffs import cutoff_chart
from training.report.distributions import FEWEST_CUSTOMERS, distribution_of
from training.report.importance import mean_effects
from training.report.learning import Step, learning_chart

_LOG_FEATURES = 60


class _Templates(PackageLoader):
    def get_source(self, environment: Environment, template: str) -> tuple[str, str, None]:
        """Without the indentation, which would be a third of the report."""
        source, path, _ = super().get_source(environment, template)
        return re.sub(r"\n\s+", "\n", source), path, None


def render_report(
    name: str,
    manifest: Manifest,
    blend: Blend,
    dataset: Dataset,
    *,
    held_out: HeldOut,
    options: FitOptions,
    curve: Sequence[Step] | None,
) -> bytes:
    """`dataset.notes` are not shown: they may quote a row that could not be read."""
    effects = mean_effects(blend, dataset)
    order = np.argsort(-effects, kind="stable").tolist()
    fields, profiles = manifest.record.fields, manifest.profiles
    # A log gives a customer a row at every cutoff, and hundreds of features that matter little.
    customers = len(np.unique(dataset.groups)) if dataset.log else len(dataset)
    shown = order[:_LOG_FEATURES] if dataset.log else order
    page = _environment().get_template("report.html")
    return page.render(
        name=name,
        manifest=manifest,
        positives=wording_of(manifest).positives,
        campaign=Campaign(dataset.outcomes[held_out.rows], held_out, options),
        importance=[(fields[line], effects[line]) for line in order],
        distributions=[distribution_of(fields[i], profiles[i], customers) for i in shown],
        training_rate=dataset.outcomes.mean(),
        forward=dataset.forward is not None,
        curve=curve,
        curve_chart=learning_chart(curve) if curve else None,
        cutoff_chart=cutoff_chart,
        theme=(files("app.api") / "static" / "theme.css").read_text("utf-8"),
    ).encode(errors="replace")


def _environment() -> Environment:
    environment = Environment(
        loader=_Templates("training.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"percent": _percent, "count": "{:,.0f}".format}
    environment.globals |= {"zip": zip, "PER": PER, "FEWEST_CUSTOMERS": FEWEST_CUSTOMERS}
    return environment


def _percent(share: float, digits: int = 1) -> str:
    least = 10 ** -(digits + 2)
    return f"<{least:.{digits}%}" if 0 < share < least / 2 else f"{share:.{digits}%}"
