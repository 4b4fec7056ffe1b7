"""The public event logs, split at a cutoff, for the benchmarks of churn."""

import argparse
import tempfile
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import propensity
from benchmarks import harness
from training.validation.metrics import auc


class PublicLog(NamedTuple):
    file: str
    separator: str
    user: str
    time: str
    time_format: dict[str, str]
    horizon: int
    header: tuple[str, ...] | None = None
    """For a file that has none."""
    days: float = np.inf
    """How many to use."""


_RESAMPLES = 300
_SECONDS = {"unit": "s"}
LOGS = {
    "CDNOW": PublicLog("CDNOW_master.txt", r"\s+", "customer_id", "date", {"format": "%Y%m%d"}, 90),
    "Online Retail": PublicLog("online_retail.csv.gz", ",", "CustomerID", "InvoiceDate", {}, 60),
    "CollegeMsg": PublicLog("CollegeMsg.txt", " ", "src", "time", _SECONDS, 30),
}
NETWORKS = {
    "CollegeMsg": LOGS["CollegeMsg"],
    "email-Eu-core": PublicLog(
        "email-Eu-core-temporal.txt.gz", " ", "src", "ts", _SECONDS, 30, ("src", "dst", "ts"), 530
    ),
    "Copenhagen": PublicLog("copenhagen_calls.csv", ",", "caller", "timestamp", _SECONDS, 5),
}


def arguments(about: str | None) -> argparse.ArgumentParser:
    parser = harness.arguments(about)
    parser.add_argument(
        "--back",
        type=float,
        default=0,
        help="move the cutoff back by this many horizons; tune with 1 or more, never with 0",
    )
    parser.add_argument("--models", type=Path, help="a folder that keeps models for other runs")
    return parser


@dataclass
class Split:
    """A log, and a cutoff that leaves one horizon of it unseen, and `back` more."""

    name: str
    cells: pd.DataFrame
    public: PublicLog
    back: float = 0
    models: Path | None = None

    @classmethod
    def read(cls, name: str, data: Path, back: float = 0, models: Path | None = None) -> "Split":
        public = (LOGS | NETWORKS)[name]
        file = data / "events" / public.file
        cells = pd.read_csv(file, sep=public.separator, dtype=str, names=public.header)
        return cls(name, cells, public, back, models)

    @property
    def horizon(self) -> int:
        return self.public.horizon

    @cached_property
    def log(self) -> pd.DataFrame:
        """`user`, `day` and `amount`. Returns and orders worth nothing are no activity."""
        names = self.cells.columns.intersection(["Quantity", "UnitPrice", "dollar_value"])
        money = self.cells[names].astype(float)
        log = pd.DataFrame({"user": self.cells[self.public.user], "day": self.days})
        counted = (money > 0).all(axis=1) & (log.day < log.day.min() + self.public.days)
        return log.assign(amount=money.prod(axis=1))[counted].dropna()

    @cached_property
    def cutoff(self) -> int:
        return int(self.log.day.max() - (1 + self.back) * self.horizon)

    @cached_property
    def known(self) -> pd.DataFrame:
        return self.log[self.log.day <= self.cutoff]

    @cached_property
    def truth(self) -> pd.DataFrame:
        """For each known user: whether `active`, the `wait` to return, the horizon's `spend`."""
        last = self.known.groupby("user").day.max()
        later = self.log[self.log.day > self.cutoff]
        spend = later[later.day <= self.cutoff + self.horizon].groupby("user").amount.sum()
        waits = later.groupby("user").day.min() - self.cutoff
        truth = pd.DataFrame({"active": last > self.cutoff - self.horizon})
        return truth.assign(wait=waits, spend=spend).fillna({"wait": np.inf, "spend": 0})

    def train(self, label: str, **options: object) -> "Trained":
        """On the events up to the cutoff. `label` tells one log's models apart."""
        scratch = None if self.models else tempfile.TemporaryDirectory()
        folder = Path(self.models or scratch.name) / f"{self.name}-{self.cutoff}-{label}"
        log, seconds = folder / "log.csv", folder / "seconds"
        if not seconds.exists():
            folder.mkdir(parents=True, exist_ok=True)
            self.cells[self.days <= self.cutoff].to_csv(log, index=False)
            start, store = (
                time.process_time(),
                {"artifacts": folder, "promote": True, "force": True},
            )
            propensity.train("churn", log, events=True, horizon=self.horizon, **options, **store)
            seconds.write_text(str(time.process_time() - start))
        model = propensity.load("churn", artifacts=folder)
        return Trained(self, model, log, float(seconds.read_text()), scratch)

    @cached_property
    def days(self) -> pd.Series:
        """Of each row of the cells, since 1970."""
        stamps, layout = self.cells[self.public.time], self.public.time_format
        moments = pd.to_datetime(stamps.astype(int) if "unit" in layout else stamps, **layout)
        return (moments - pd.Timestamp(0)).dt.days


def gain_interval(truths: list, chances: list, others: list) -> str:
    """The 95% interval of a lead in mean AUC over some logs, by resampling their users."""
    random, gains = np.random.default_rng(0), []
    for truth, *pair in (map(np.asarray, log) for log in zip(truths, chances, others, strict=True)):
        draws = random.integers(len(truth), size=(_RESAMPLES, len(truth)))
        ours, theirs = ([auc(truth[rows], own[rows]) for rows in draws] for own in pair)
        gains.append(np.subtract(ours, theirs))
    return "{:+.3f} to {:+.3f}".format(*np.quantile(np.mean(gains, axis=0), (0.025, 0.975)))


class Trained(NamedTuple):
    split: Split
    model: propensity.Model
    log: Path
    seconds: float
    """Of processor time."""
    scratch: object
    """A temporary folder lasts as long as this does."""

    def scores(self, within: int | None = None) -> pd.DataFrame:
        """At the cutoff, in the order of the truth."""
        as_of = str(np.datetime64(self.split.cutoff, "D"))
        scores = self.model.predict(self.log, as_of=as_of, within=within)
        return scores.set_index("id").loc[self.split.truth.index]
