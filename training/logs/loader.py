"""From a log to the trainer's dataset. A task supplies the label rule and the feature sets."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from propensity_core.arrays import Array, Bools, Ints, Matrix
from propensity_core.errors import InputError, listed, shown
from propensity_core.events.actions import Kind
from propensity_core.events.clock import Clock
from propensity_core.events.events import Events, Exclusion, LogFormat, read_events
from propensity_core.events.history import Examples, Histories, Timeline
from propensity_core.events.log import EventLog, notations_of, read_log
from propensity_core.events.profiles import Profiles
from propensity_core.events.roles import STATUSES, find_roles, match_roles
from propensity_core.features import FeatureSet, compute_features, feature_names
from propensity_core.labels import LabelRule
from propensity_core.memory import release_free_pages
from propensity_core.model.drift import Recent, histogram_of
from propensity_core.model.log_spec import LogSpec
from propensity_core.model.manifest import Log, Outcome
from propensity_core.schema.fields import Field, Rules
from propensity_core.schema.layout import Schema
from propensity_core.schema.rows import Rows
from propensity_core.settings import Settings
from propensity_core.sources.reader import Source, open_table
from propensity_core.sources.table import Table
from propensity_core.text.dates import day_number, day_of
from propensity_core.text.words import as_text, read_id_column, word_key
from training.choices import Progress
from training.dataset import FEWEST_OF_A_CLASS, Dataset, Forward
from training.logs.options import LogOptions
from training.logs.users import groups_among, hindsight, read_profiles
from training.tables.inference import with_values

Result = TypeVar("Result")

_FEW_ACTIONS = 30
_WATCHED = ("action", "quantity", *STATUSES, "cancelled", "refunded_amount")
_SAMPLE_ROWS = 5000
_FEWEST_RECENT = 30
_MOST_FREE, _MOST_RETURNED = 0.5, 0.4
_REGULAR_SHARE, _FEWEST_GAPS, _SHORTEST_BILLING = 0.6, 50, 5
# The share of rows to judge on, and the least share that must be left to learn from.
_SHARES = ((0.25, 0.2), (0.15, 0.2), (0.08, 0.2))


class Labelled(NamedTuple):
    """The examples that a task takes from some histories."""

    examples: Examples
    targets: dict[str, Array]
    """What followed each cutoff, by name. `outcome` is 1, 0, or NaN for one not learnt from."""


@dataclass
class TrainingRows:
    """The examples to learn from, in an order that does not depend on the log's."""

    sets: Sequence[FeatureSet]
    names: list[str]
    values: Matrix
    users: Ints
    merchants: Ints
    cutoffs: Ints
    targets: dict[str, Array]

    @property
    def outcomes(self) -> Bools:
        """Each row's label."""
        return np.asarray(self.targets["outcome"] == 1)

    def informative(self) -> list[int]:
        """The lines that vary and repeat no earlier one. What a log lacks drops out here."""
        first: dict[bytes, int] = {}
        for line, values in enumerate(self.values):
            if np.fmin.reduce(values) < np.fmax.reduce(values):
                first.setdefault(blake2b(np.nan_to_num(values, nan=-np.inf)).digest(), line)
        return list(first.values())


@dataclass
class TrainingLog:
    """An open log with its users' profiles, and the steps that every task takes on them."""

    log: EventLog
    options: LogOptions
    progress: Progress
    sample: Histories
    """Some whole users, or all of a small log's."""
    typical: dict[str, str | float]
    """By role, a usual value."""
    profiles: Profiles = field(default_factory=Profiles.empty)
    groups: dict[str, str] = field(default_factory=dict)
    """The profile's fields that hold the `age` and the `gender`."""
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def filled(self) -> dict[str, float]:
        """By optional role, the share of events that have a value."""
        return {
            role: count / self.log.day_counts.total() for role, count in self.log.filled.items()
        }

    def add_profiles(self, table: Table | None) -> None:
        """Read the table of `users`, if there is one."""
        if table is None:
            if stored := self.options.profiles:
                self.profiles, self.groups = stored, groups_among(stored.fields)
            elif self.options.keep:
                raise InputError("on a log, `keep` names a column of `users`")
            return
        user = self.log.format.columns["user"]
        self.profiles, self.groups, self.left_out = read_profiles(
            table, user, self.options, self.log.notes
        )

    def map(self, stage: str, function: Callable[[Histories], Result]) -> Iterator[Result]:
        """One pass over the log: apply a function to each part's histories, on every core."""
        log_format = self.log.format
        self.progress.start(stage, len(self.log.parts))
        release_free_pages()
        for result in self.log.map(lambda events: function(Histories(events, log_format))):
            self.progress.advance()
            yield result
        release_free_pages()

    def check_horizon(self, line: Timeline, horizon: int) -> None:
        """Refuse a horizon that cannot tell stayers from leavers. `line` is of the `sample`."""
        days = line.where(line.new_days())
        gaps = np.diff(days["day"])[np.diff(days["user"]) == 0]
        if len(days.rows) and not len(gaps):
            user = self.log.format.columns["user"]
            raise InputError(
                f"every user appears once, or on one day only, so {shown(user)} may name orders "
                "and not customers; name the customers' column with `column=user=COL`"
            )
        if len(gaps) < _FEWEST_GAPS or (usual := int(np.median(gaps))) < _SHORTEST_BILLING:
            return
        # Months have 28 to 31 days.
        regular = gaps[abs(gaps - usual) <= (3 if usual >= 27 else 0)]
        if len(regular) >= _REGULAR_SHARE * len(gaps):
            longest = int(np.quantile(regular, 0.95, method="higher"))
            if horizon <= longest:
                raise InputError(
                    f"events come at a regular interval of up to {longest} days, as bills do, so a "
                    f"horizon of {horizon} days would label users by their billing day; choose one "
                    f"that exceeds the interval, such as `horizon={longest + max(longest // 7, 2)}`"
                )

    def describe(
        self,
        sets: Sequence[FeatureSet],
        label: Callable[[Histories], Labelled],
        store: Callable[[dict[str, Array], Matrix], None] = lambda *_: None,
    ) -> TrainingRows:
        """Compute the features of each part's examples. `store` sees them, with the targets."""
        profiles = self.profiles

        def compute(histories: Histories) -> tuple[dict[str, Array], Matrix, Ints]:
            examples, targets = label(histories)
            values = compute_features(sets, examples, profiles.lines(examples.user_keys))
            keys = np.array([examples.merchant_keys, examples.user_keys, examples.cutoffs])
            return targets, values, keys

        blocks, keys, targets = [], [], []
        for found, values, ids in self.map("Computing features", compute):
            store(found, values)
            learnt = ~np.isnan(found["outcome"])
            blocks.append(values if learnt.all() else values[:, learnt])
            keys.append(ids[:, learnt])
            targets.append({name: line[learnt] for name, line in found.items()})
        order = np.lexsort(ids := np.hstack(keys))
        names, places = feature_names(sets, profiles.fields), order.argsort()
        values = np.empty((len(names), len(order)), np.float32)
        while blocks:  # Each is freed as it is copied.
            start = len(places) - blocks[-1].shape[1]
            values[:, places[start:]], places = blocks.pop(), places[:start]
        joined = {name: np.concatenate([t[name] for t in targets])[order] for name in targets[0]}
        return TrainingRows(
            sets, names, values, ids[1, order], ids[0, order], ids[2, order], joined
        )

    def dataset(
        self,
        rows: TrainingRows,
        lines: Sequence[int],
        rule: LabelRule,
        outcome: Outcome,
        *,
        horizon: int | None,
        required: Sequence[str],
        expected: Sequence[str] = (),
        mixes: Mapping[str, dict[str, int]],
    ) -> Dataset:
        """The dataset of these lines, less any field of the profile that tells the outcome."""
        drafts = [own.field(name) for own in rows.sets for name in own.names]
        lines = self._without_hindsight(rows, lines, len(drafts))
        drafts += self.profiles.fields
        fields = tuple(with_values(drafts[line], rows.values[line]) for line in lines)
        profiles = self.profiles.keeping([*(f.name for f in fields), *self.groups.values()])
        spec = LogSpec.model_validate(
            {
                "format": self.log.format,
                "rule": rule,
                "features": rows.sets,
                "profile": profiles.fields,
                "unknown": profiles.unknown,
                "required": required,
                "expected": expected,
                "filled": self.filled,
                "typical": self.typical,
                "last_day": self.log.last_day,
                "recent": self._recent(rows, dict(zip(lines, fields, strict=True)), rule),
            }
        )
        return Dataset(
            Schema(fields=fields, ids=spec.flat_schema().ids, most_empty=len(fields)),
            rows.values[lines],
            rows.outcomes,
            outcome,
            groups=np.unique(rows.users, return_inverse=True)[1],
            log=Log(horizon=horizon, reading=spec.model_dump(mode="json"), mixes=dict(mixes)),
            cutoffs=rows.cutoffs if horizon else None,
            users=rows.users,
            merchants=rows.merchants,
            days=np.minimum(rows.cutoffs, self.log.last_day),
            files=profiles.files() | {n: c for own in rows.sets for n, c in own.files().items()},
            left_out=self.left_out,
            notes=self.log.notes,
        )

    def _recent(self, rows: TrainingRows, fields: Mapping[int, Field], rule: LabelRule) -> Recent:
        """The steady fields of the sample's users, as scoring this log would give them."""
        log = replace(self.log, notes=[])
        examples = rule.of_log(log, self.sample, rule.scoring_day(log, None)).examples
        values = compute_features(rows.sets, examples, self.profiles.lines(examples.user_keys))
        scored = Rows(values, {})
        rule.annotate(scored, examples, values[list(map(rows.names.index, rule.inputs))])
        values, users = values[:, scored.scorable()], examples.user_keys[scored.scorable()]
        if len(users) < _FEWEST_RECENT:
            values, users = rows.values, rows.users
        steady = {name for own in rows.sets for name in own.steady}
        steady |= {own.name for own in self.profiles.fields}
        histograms = {
            own.name: histogram_of(own, values[line], np.zeros(len(users)))
            for line, own in fields.items()
            if own.name in steady and not np.isnan(values[line]).all()
        }
        return Recent(
            histograms=histograms, rows=len(users), rows_a_user=len(users) / len(np.unique(users))
        )

    def _without_hindsight(self, rows: TrainingRows, lines: Sequence[int], first: int) -> list[int]:
        """`first` is the line of the profile's first field."""
        if not self.profiles.fields:
            return list(lines)
        # A profile is as of today, so it would tell most about each user's latest outcome.
        users, from_end = np.unique(rows.users[::-1], return_index=True)
        latest = len(rows.users) - 1 - from_end
        if (unknown := int((~self.profiles.has(users)).sum())) == len(users):
            raise InputError(
                "no user of the log is in the table of `users`; are the ids written alike?"
            )
        if unknown:
            self.log.notes.append(f"{unknown:,} of {len(users):,} users have no profile")
        kept = [line for line in lines if line < first]
        for line, own in enumerate(self.profiles.fields, first):
            values = rows.values[line, latest]
            if line not in lines:
                self.left_out[own.name] = (
                    "it does not vary among the log's users, or repeats another"
                )
            elif own.name in rows.names[:first]:
                self.left_out[own.name] = "the events give a value of this name"
            elif why := own.name not in self.options.keep and hindsight(
                own, values, rows.outcomes[latest]
            ):
                self.left_out[own.name] = why
            else:
                kept.append(line)
        return kept


@contextmanager
def open_log(
    table: Table,
    roles: Sequence[str],
    options: LogOptions,
    progress: Progress,
    adapt: Callable[[LogFormat, pl.DataFrame], LogFormat] = lambda log_format, _: log_format,
) -> Iterator[TrainingLog]:
    """Find a log's roles and rules in its first rows, and read it. `adapt` may revise those."""
    head = table.head.frame
    log_format = adapt(_format_of(table, roles, options), head)
    with read_log(table, log_format, Rules(options.notation), progress.advance) as log:
        log.end_at(day_number(options.as_of) if options.as_of else None)
        _settle_words(log)
        mapping = ", ".join(f"{role} = {shown(name)}" for role, name in log.format.columns.items())
        span = f"from {day_of(log.first_day)} to {day_of(log.last_day)}"
        log.notes.insert(0, f"read {len(log):,} events {span}, with {mapping}")
        log.notes += _about_rules(log.format)
        sample = log.sample()
        typical = _typical(head, sample, log.format)
        yield TrainingLog(log, options, progress, Histories(sample, log.format), typical)


def whole_table(source: Source | None, settings: Settings) -> Table | None:
    """A small table beside the log, read into memory."""
    if source is None:
        return None
    with open_table(source, settings) as table:
        table.read_all()
        return table


def split_by_cutoff(
    cutoffs: Ints, outcomes: Bools, horizon: int, *, short: bool = False
) -> Forward | None:
    """Every label learnt from is settled by the first cutoff judged. None if the log is too short.

    With `short`, the last resort is to judge on the last cutoff alone.
    """
    for later_share, earlier_share in (*_SHARES, (0, 0)) if short else _SHARES:
        first = int(np.quantile(cutoffs, 1 - later_share, method="higher"))
        earlier = np.flatnonzero(cutoffs + horizon <= first)
        later = np.flatnonzero(cutoffs >= first)
        rarest = min(np.bincount(outcomes[rows], minlength=2).min() for rows in (earlier, later))
        fewest = FEWEST_OF_A_CLASS * (2 if later_share else 1)
        if rarest >= fewest and len(earlier) >= earlier_share * len(cutoffs):
            fitted = f"fitted on {len(earlier):,} rows whose outcomes were known by then"
            return Forward(earlier, later, f"forward in time from {day_of(first)}: {fitted}")
    return None


def _format_of(table: Table, roles: Sequence[str], options: LogOptions) -> LogFormat:
    head = table.head.frame
    columns = find_roles(head, roles, options.columns)
    notations = notations_of(table, columns, options.notation)
    clock = Clock.of(head[columns["time"]], options.timezone, notations["time"].dates)
    if clock.yearless and options.as_of:
        clock = clock.model_copy(update={"year": options.as_of.year})
    named = list(dict.fromkeys(map(word_key, options.purchase)))
    seen = {
        word_key(as_text(s)) for r in columns.keys() & STATUSES for s in head[columns[r]].unique()
    }
    statuses = [word for word in named if word in seen or "action" not in columns]
    # A column that is here under a usual name, and was not taken, has been turned down.
    declined = {*columns, *options.columns, *match_roles(head.columns, {r: r for r in _WATCHED})}
    if options.columns.get("status") == "":
        declined.add("payment_status")
    log_format = LogFormat(
        columns=columns,
        watched={role: role for role in _WATCHED if role not in declined},
        clock=clock,
        purchases=tuple(word for word in named if word not in statuses),
        activity=tuple(dict.fromkeys(map(word_key, options.activity))),
        default=Kind.OTHER if "action" in columns else Kind.PURCHASE,
        statuses=tuple(statuses),
    )
    some = head.gather_every(head.height // _SAMPLE_ROWS + 1)
    events, _ = read_events({r: some[name] for r, name in columns.items()}, log_format, notations)
    return log_format.model_copy(update={"excluded": _exclusions(events, log_format)})


def _exclusions(events: Events, log_format: LogFormat) -> tuple[Exclusion, ...]:
    """Where amounts of 0 or less are the rule, as for calls or a bank's debits, they count."""
    orders = np.isin(events.kinds(log_format), (Kind.PURCHASE, Kind.RETURN))
    amounts = events["amount"][orders & events.filled("amount")]
    calls = "action" not in events.columns and events.columns.keys() & {"duration", "counterpart"}
    excluded: list[Exclusion] = ["failed"]
    if not calls and (amounts == 0).sum() <= _MOST_FREE * len(amounts):
        excluded.append("free")
    if (events["amount"] < 0).sum() <= _MOST_RETURNED * len(events):
        excluded.append("returns")
    return tuple(excluded)


def _settle_words(log: EventLog) -> None:
    """Check the whole log's statuses and actions, and store the actions if they are few."""
    log_format = log.format
    for role, why in log_format.unjudged(log.texts).items():
        raise InputError(
            f"in column {shown(log_format.columns[role])}, {why}; name each status that counts "
            f"with `purchase=VALUE`, or use `column={role}=` if every row counts"
        )
    words = {word for counts in log.words.values() for word in counts}
    if absent := [
        word for word in (*log_format.purchases, *log_format.statuses) if word not in words
    ]:
        raise InputError(f"`purchase`: the log has no action or status {listed(absent)}")
    actions = sorted(filter(None, log.words.get("action", ())))
    for action in log_format.activity:
        if action not in actions:
            found = f"only {listed(actions)}" if actions else "so name `column=action=COL`"
            raise InputError(f"`activity`: the log has no action {shown(action)}, {found}")
        if log_format.kind(action) in (Kind.RETURN, Kind.FAILED):
            raise InputError(f"`activity`: {shown(action)} undoes an order, so it cannot count")
    if len(actions) <= _FEW_ACTIONS:
        kinds = log_format.actions | {action: log_format.kind(action) for action in actions}
        log.format = log_format.model_copy(update={"actions": kinds})


def _about_rules(log_format: LogFormat) -> Iterator[str]:
    if log_format.clock.elapsed:
        yield "the times are read as seconds from the log's start, which is placed on 1970-01-01"
    elif log_format.clock.yearless:
        yield f"the times have no year, so they are placed in {log_format.clock.year}"
    elif log_format.clock.takes == "zoned":
        yield "days begin at midnight in UTC; `timezone` overrules"
    if "amount" in log_format.roles and "free" not in log_format.excluded:
        yield "these events are not all orders, so those with an amount of 0 count"
    if log_format.activity:
        yield f"only {listed(log_format.activity)} count(s) as staying; other actions only inform"
    if "returns" not in log_format.excluded:
        yield "negative amounts are too common to be returns, so they count as activity"


def _typical(head: pl.DataFrame, sample: Events, log_format: LogFormat) -> dict[str, str | float]:
    """The commonest merchant in the first rows with its commonest goods, and median measures."""
    typical: dict[str, str | float] = {}
    for role in ("merchant", "category", "brand", "item"):
        if role in log_format.columns:
            cells = read_id_column(head[log_format.columns[role]])
            typical[role] = str(cells.drop_nulls().mode().min() or "1")
            head = head.filter(cells == typical[role])
    for role in ("amount", "duration"):
        if len(values := sample[role][sample.filled(role)]):
            typical[role] = round(float(np.median(values)), 2)
    return typical
