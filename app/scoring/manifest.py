"""What an artifact says about itself. This module is the definition of `manifest.json`."""

from datetime import date, datetime
from typing import Literal

from pydantic import BaseModel, Field, JsonValue

from app.records.schema import Schema
from app.scoring.drift import Profile

FORMAT = 1

Task = Literal["bank", "churn", "repurchase"]


class Metrics(BaseModel):
    """Measured on rows that no part of the scoring model had seen."""

    rows: int
    rate: float = Field(description="The share of rows whose outcome was positive.")
    auc: float
    auc_low: float = Field(description="The lower end of the AUC's 95% interval.")
    auc_high: float
    average_precision: float
    brier: float
    calibration_error: float = Field(description="Over ten bins with equal numbers of rows.")
    accuracy: float = Field(description="At the decision threshold.")
    precision: float
    recall: float
    top_decile_lift: float


class Entry(BaseModel):
    """One line of the leaderboard."""

    name: str
    auc: float
    spread: float = Field(description="The standard deviation of the AUC over the folds.")
    weight: float
    parameters: dict[str, JsonValue]


class Outcome(BaseModel):
    column: str
    positive: str
    negative: str


class Origin(BaseModel):
    """Where a model came from, and how to make it again."""

    file: str
    sha256: str
    rows: int
    command: str
    seed: int
    libraries: dict[str, str]
    credit: str = ""
    row_sketch: list[int] = []
    """The smallest hashes of the training rows, by which `evaluate` knows them in any format."""


class CutoffScore(BaseModel):
    cutoff: date
    rows: int
    rate: float
    auc: float
    forward: bool
    """True if the model knew only earlier labels; False if it knew other users at this cutoff."""


class Log(BaseModel):
    """Present when a model reads event histories. Its fields are then features of a history."""

    horizon: int | None
    """In days. None where the labels were given."""
    reading: dict[str, JsonValue]
    """What the task's intake needs in order to compute the features as training did."""
    mixes: dict[str, dict[str, int]] = {}
    """Counts that describe the log, such as its events by action."""
    transitions: dict[str, dict[str, float]] = {}
    """For each state, the share of customers in each state one horizon later."""
    cutoffs: list[CutoffScore] = []


class Manifest(BaseModel):
    format: int = FORMAT
    task: Task
    created: datetime
    method: str
    origin: Origin
    outcome: Outcome
    record: Schema
    log: Log | None = None
    left_out: dict[str, str]
    """The reason for each column that training did not use."""
    profiles: list[Profile]
    threshold: float
    threshold_rule: str
    deciles: list[float]
    """The nine probabilities, ascending, that cut the training population into tenths."""
    validation: str
    metrics: Metrics
    leaderboard: list[Entry]
