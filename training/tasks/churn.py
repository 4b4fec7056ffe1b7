"""Will this customer leave? A table says so in a column, and a log by their silence."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Literal

import numpy as np

from propensity_core.arrays import Array, Bools, Floats, Ints, Matrix
from propensity_core.errors import InputError
from propensity_core.events.actions import Kind
from propensity_core.events.history import UNIT, Examples, Histories, Window, between
from propensity_core.events.keys import joined
from propensity_core.events.log import EventLog, about_hole
from propensity_core.events.roles import COMMON_ROLES
from propensity_core.features import FeatureSet, feature_names
from propensity_core.features.bins import Bins
from propensity_core.features.calls import CLOCK_NAMES, Calls
from propensity_core.features.graph import Graph
from propensity_core.features.habits import Habits
from propensity_core.features.steps import Steps
from propensity_core.labels.silence import (
    CHURNED,
    OUTCOME,
    STATES,
    Silence,
    states_of,
    users_seen_by,
)
from propensity_core.model.blend import Blend
from propensity_core.model.forecast import spans_of
from propensity_core.model.manifest import Wording
from propensity_core.returns import ReturnMetrics
from propensity_core.settings import Settings
from propensity_core.sources.reader import Source, open_table
from propensity_core.text.dates import day_of
from propensity_core.text.names import name_key
from training.choices import Progress
from training.dataset import Dataset, Forward, check_classes
from training.encoding.builder import RecipeBuilder
from training.encoding.interactions import fit_pilot
from training.logs.forecasting import Followed, fit_forecast, judge_forecast
from training.logs.loader import (
    Labelled,
    TrainingLog,
    TrainingRows,
    open_log,
    split_by_cutoff,
    whole_table,
)
from training.logs.options import LogOptions
from training.tables.inference import Vocabulary
from training.tasks import Task
from training.validation.metrics import auc
from training.validation.splits import deal_folds

ROLES = (*COMMON_ROLES, "duration", "counterpart")

_HORIZONS_NEEDED = 3
_MOST_CUTOFFS = 24
_CUTOFFS_A_HORIZON = 6
_MOST_ROWS = 72_000
_MOST_CELLS = 10_000_000
_TOP_UP_WORDS = ("topup", "recharge", "refill", "reload", "replenish", "充值")
_BINNED_ACTIONS = 6
_NEARLY_ALL = 0.99
_LEAST_GAIN = 0.003
_MOST_LAPSED = 24_000

_Spending = Literal["purchases", "activity"]


def from_log(
    source: Source, options: LogOptions, settings: Settings, progress: Progress
) -> Dataset:
    """An example for each active user at each of several cutoffs."""
    for name in ("labels", "warm_up"):
        if getattr(options, name) is not None:
            raise InputError(f"`{name}` is for repurchase")
    if (horizon := options.horizon) is None:
        raise InputError("say how many days of silence mean churn, with `horizon=DAYS`")
    users = whole_table(options.users, settings)
    with open_table(source, settings) as table, open_log(table, ROLES, options, progress) as data:
        log = data.log
        if log.format.purchases:
            raise InputError("for churn, `purchase` names a status that counts")
        data.add_profiles(users)
        cutoffs = _cutoffs(log, horizon)
        data.check_horizon(data.sample.activity, horizon)
        # Never more than the log has, or scoring a longer one would meet ever larger counts.
        look_back = min(max(6 * horizon, 180), log.last_day - log.first_day + 1)
        required = [
            r for r, share in data.filled.items() if share >= _NEARLY_ALL and r != "quantity"
        ]
        required += ["action"] * (bool(options.activity) and "action" not in required)
        fills = {role: data.typical[role] for role in required if role in data.typical}
        log.format = log.format.model_copy(update={"fills": fills})
        counts = log.words.get("action", Counter())
        actions = dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
        actions.pop("", None)
        sets = _feature_sets(log, list(actions), horizon, look_back)
        if options.graph:
            if "counterpart" not in log.format.columns:
                raise InputError("`graph` needs to know who was called: `column=counterpart=COL`")
            progress.start("Linking the users")
            sets.append(Graph(horizon=horizon, look_back=look_back).over_log(log))
        sequence = Steps(look_back=look_back)
        sets += [sequence] * (options.method == "wtte")

        counts_by_cutoff, moves = _count_states(data, cutoffs, horizon)
        # Cutoffs get equal numbers of rows, so that one busy season cannot drown the rest.
        most = np.array([_most_rows(sets, log), _MOST_LAPSED]) / len(cutoffs)
        shares = np.minimum(most / np.maximum(counts_by_cutoff, 1), 1)
        label = _Labeller.of(data, np.array(cutoffs), shares, horizon, look_back)
        names = feature_names(sets, data.profiles.fields)
        foreseeing = [names.index(name) for name in sets[0].names]
        parts: list[dict[str, Array]] = []

        def keep(targets: dict[str, Array], values: Matrix) -> None:
            forgotten = targets["silences"] >= look_back
            parts.append(targets | {"values": np.where(forgotten, np.nan, values[foreseeing])})

        rows = data.describe(sets, label, keep)

    active = counts_by_cutoff[:, 0]
    forward = _forward(rows, log, horizon)
    log.notes.append(
        f"churned means active in the {horizon} days before a cutoff and silent in the {horizon} "
        f"after it; there are {len(cutoffs)} cutoffs from {day_of(cutoffs[0])} to "
        f"{day_of(cutoffs[-1])}, each looking back up to {look_back} days"
    )
    log.notes += [
        f"{about_hole(hole)}, so no label spans those days" for hole in log.holes(horizon)[:3]
    ]
    if len(rows.users) < active.sum():
        log.notes.append(
            f"sampled {len(rows.users):,} of the {active.sum():,} pairs of a user and a cutoff"
        )
    lines = _useful_lines(rows, forward, log)
    # A step keeps its shape, even where a measure never varies.
    steps = [names.index(name) for name in sequence.names if sequence in sets]
    lines = sorted({*lines, *steps})
    inputs = [names[line] for line in foreseeing if line in lines]
    followed = _in_order(parts, np.isin(foreseeing, lines))
    forecast = fit_forecast(followed, inputs, horizon, options.seed)

    def judge_returns(later: Ints, probability: Floats, blend: Blend | None) -> ReturnMetrics:
        first = int(rows.cutoffs[later].min())
        past = fit_forecast(followed.known_by(first, horizon), inputs, horizon, options.seed)
        silent, judged = np.full(len(followed.users), np.nan), followed.cutoffs >= first
        places = np.zeros(len(silent), int)
        active = np.flatnonzero(followed.states != CHURNED)[later]
        silent[active], places[active] = probability, later
        values = dataset.values[:, places[judged]]
        learnt = blend.hazards(values, spans_of(horizon)) if blend else None
        return judge_forecast(past, followed.take(judged), silent[judged], horizon, learnt)

    if usual := list(log.format.activity) or [
        action for action in actions if log.format.kind(action) not in (Kind.RETURN, Kind.FAILED)
    ]:
        data.typical["action"] = usual[0]
    shown = {
        action: actions[action]
        for action in list(actions)[: len(log.format.actions) or _BINNED_ACTIONS]
    }
    dataset = data.dataset(
        rows,
        lines,
        Silence(horizon=horizon, look_back=look_back, waiting=forecast),
        OUTCOME,
        horizon=horizon,
        required=required,
        mixes={"Events by action": shown} if shown else {},
    )
    summary = dataset.log and dataset.log.model_copy(update={"transitions": _transitions(moves)})
    return replace(
        dataset,
        forward=forward,
        log=summary,
        baseline="active_days_in_look_back",
        files={**dataset.files, **forecast.files()},
        judge_returns=judge_returns,
        waits=np.c_[rows.targets["waits"], rows.targets["watched"]],
        steps=tuple(map(lines.index, steps)),
    )


def _cutoffs(log: EventLog, horizon: int) -> list[int]:
    """The days at whose ends the log is labelled."""
    length = log.last_day - log.first_day + 1
    if length < _HORIZONS_NEEDED * horizon:
        longest = length // _HORIZONS_NEEDED
        remedy = f"the longest that would work is `horizon={longest}`" if longest else "none fits"
        raise InputError(
            f"the log is too short for this horizon: it covers {length} day(s), from "
            f"{day_of(log.first_day)} to {day_of(log.last_day)}. Training needs three horizons "
            f"(one of activity, one to learn from and one to be judged on), so {remedy}"
        )
    last = log.last_day - horizon
    first = max(log.first_day + horizon - 1, last - max(4 * horizon, 365))
    step = max(horizon // _CUTOFFS_A_HORIZON, (last - first) // _MOST_CUTOFFS + 1)
    step += step % 7 == 0  # Or every cutoff would fall on the same day of the week.
    cutoffs = np.arange(last, first - 1, -step)[::-1]
    if cutoffs[0] > last - horizon:
        cutoffs = np.r_[first, cutoffs]
    if not (shown := log.shows(cutoffs, horizon)).any():
        raise InputError(
            f"{about_hole(log.holes(horizon)[0])}, which leaves no cutoff to learn from"
        )
    return list(map(int, cutoffs[shown]))


def _feature_sets(
    log: EventLog, actions: list[str], horizon: int, look_back: int
) -> list[FeatureSet]:
    """`actions` are the commonest first."""
    informing = [a for a in actions if log.format.activity and a not in log.format.activity]
    binned = dict.fromkeys(actions[:_BINNED_ACTIONS] + informing[:_BINNED_ACTIONS])
    sets = [
        Habits(horizon=horizon, look_back=look_back),
        Bins(horizon=horizon, actions=tuple(binned)),
    ]
    top_ups = tuple(a for a in actions if any(word in name_key(a) for word in _TOP_UP_WORDS))
    if top_ups or log.format.columns.keys() & {"duration", "counterpart"}:
        sets.append(Calls(horizon=horizon, look_back=look_back, top_ups=top_ups))
    return sets


def _most_rows(sets: Sequence[FeatureSet], log: EventLog) -> int:
    """Time and memory follow the number of cells, so many features get fewer rows."""
    names = set(feature_names(sets, ()))
    if "duration" not in log.format.columns:
        names -= set(CLOCK_NAMES)  # They are likely to be dropped.
    return min(_MOST_ROWS, _MOST_CELLS // len(names))


def _count_states(data: TrainingLog, cutoffs: list[int], horizon: int) -> tuple[Ints, Ints]:
    """At each cutoff, how many have not churned and how many have; and the moves between states."""
    # In a log's first horizon everyone looks new.
    settled = data.log.first_day + 2 * horizon - 1

    def count(histories: Histories) -> tuple[Ints, Ints, int]:
        active, moves = [], np.zeros((len(STATES), len(STATES)), int)
        for cutoff in cutoffs:
            now = users_seen_by(histories, cutoff).activity
            states = states_of(now, horizon)
            active.append(np.bincount(states == CHURNED, minlength=2))
            if cutoff >= settled:
                later = Window(now.line, now.runs, now.cutoffs + horizon)
                np.add.at(moves, (states, states_of(later, horizon)), 1)
        return np.array(active), moves, int((~histories.is_activity).sum())

    active, moves, returns = map(sum, zip(*data.map("Finding active users", count), strict=True))
    if returns:
        what = "other event(s)" if data.log.format.activity else "return(s) and cancellation(s)"
        data.log.notes.append(f"{returns:,} {what} are no signs of staying")
    return np.asarray(active), np.asarray(moves)


def _transitions(moves: Ints) -> dict[str, dict[str, float]]:
    return {
        state: dict(zip(STATES, (row / row.sum()).round(4).tolist(), strict=True))
        for state, row in zip(STATES, moves, strict=True)
        if row.any()
    }


@dataclass(frozen=True)
class _Labeller:
    """Draws users at each cutoff, and looks at what followed. The lapsed get no outcome."""

    cutoffs: Ints
    shares: Floats
    """For each cutoff, the share that it keeps of its active users, and of its lapsed ones."""
    watched: Ints
    horizon: int
    look_back: int
    spending: _Spending | None
    seed: int

    @classmethod
    def of(
        cls, data: TrainingLog, cutoffs: Ints, shares: Floats, horizon: int, look_back: int
    ) -> "_Labeller":
        log = data.log
        stops = np.array([*(hole.start - 1 for hole in log.holes(horizon)), log.last_day])
        watched = stops[stops.searchsorted(cutoffs)] - cutoffs
        # A viewed item may carry its price, and a ledger's amounts are no spending at all.
        sells = data.sample.activity.purchases()["amount"].any()
        spending: _Spending = "purchases" if sells else "activity"
        counted = spending if "returns" in log.format.excluded else None
        return cls(cutoffs, shares, watched, horizon, look_back, counted, data.options.seed)

    def __call__(self, histories: Histories) -> Labelled:
        drawn = []
        for cutoff, shares in zip(self.cutoffs.tolist(), self.shares, strict=True):
            seen = users_seen_by(histories, cutoff)
            lapsed = seen.activity.since_last() >= self.horizon
            drawn.append(seen.users[_lots(seen, self.seed) < shares[lapsed.astype(int)]])
        turns = np.repeat(np.arange(len(drawn)), list(map(len, drawn)))
        examples = Examples(histories, np.concatenate(drawn), self.cutoffs[turns])
        activity, cutoffs = examples.activity, examples.cutoffs
        states, (days, came) = states_of(activity, self.horizon), activity.waits(0)
        waits, lapsed = np.where(came, days, np.inf), states == CHURNED
        paid = activity.line.purchases() if self.spending == "purchases" else activity.line
        units = np.rint(paid["amount"] * UNIT * bool(self.spending)).astype(np.int64)
        ahead, now, before, long_before = (
            paid.end(examples.users, cutoffs + days)
            for days in (self.horizon, 0, -self.horizon, -self.look_back)
        )
        targets = {
            "outcome": np.where(lapsed, np.nan, waits > self.horizon),
            "users": examples.user_keys,
            "cutoffs": cutoffs,
            "states": states,
            "silences": activity.since_last(),
            "waits": waits,
            "watched": self.watched[turns],
            "spends": between(units, now, ahead) / UNIT,
            "recent_spends": between(units, before, now) / UNIT,
            "past_spends": between(units, long_before, now) / UNIT,
            "active_days": activity.within(cutoffs, self.look_back, activity.line.new_days()),
            "weights": 1 / self.shares[turns, lapsed.astype(int)],
        }
        return Labelled(examples, targets)


def _in_order(parts: list[dict[str, Array]], lines: Bools) -> Followed:
    """The active among them then stand as the training rows do."""
    names = (slot.name for slot in fields(Followed))
    whole = {name: np.concatenate([part.pop(name) for part in parts], axis=-1) for name in names}
    followed = Followed(**whole | {"values": whole["values"][lines]})
    return followed.take(np.lexsort((followed.users, followed.cutoffs)))


def _lots(examples: Examples, seed: int) -> Floats:
    """Evenly spread from 0 to 1. A hash, so that the sample does not depend on the file's order."""
    seeds = np.full(len(examples), seed)
    return joined(joined(examples.user_keys, examples.cutoffs), seeds).view(np.uint64) / 2.0**64


def _forward(rows: TrainingRows, log: EventLog, horizon: int) -> Forward:
    outcomes = rows.outcomes
    try:
        check_classes(outcomes, rows.users, OUTCOME)
        forward = split_by_cutoff(rows.cutoffs, outcomes, horizon, short=True)
        if forward is None:
            raise InputError("too few users churn, or too few stay, to validate forward in time")
        earlier = forward.earlier
        check_classes(outcomes[earlier], rows.users[earlier], OUTCOME, " at the earlier cutoffs")
    except InputError as error:
        change = "longer" if 2 * outcomes.sum() > len(outcomes) else "shorter"
        holes = "".join(f"; {about_hole(hole)}" for hole in log.holes(horizon)[:1])
        raise InputError(f"{error}{holes}; try more users or a {change} `horizon`") from None
    return forward


def _useful_lines(rows: TrainingRows, forward: Forward, log: EventLog) -> list[int]:
    lines = rows.informative()
    if not lines:
        raise InputError("every active user has the same history, so there is nothing to learn")
    others = [line for line in lines if rows.names[line] not in CLOCK_NAMES]
    if others == lines or log.filled["duration"]:
        return lines
    # Without durations these may not be calls, and hundreds of idle columns cost accuracy.
    builder = RecipeBuilder(np.ascontiguousarray(rows.values[:, forward.earlier]))
    outcomes = rows.outcomes[forward.earlier]
    folds = deal_folds(outcomes, rows.users[forward.earlier], 2, seed=0)
    without, together = (
        auc(outcomes, fit_pilot(builder, own, outcomes, folds).expected) for own in (others, lines)
    )
    if together > without + _LEAST_GAIN:
        return lines
    log.notes.append("left out the half-hours of the day, which did not help a trial model")
    return others


TASK = Task(
    wording=Wording(positives="churners", event="churning"),
    vocabulary=Vocabulary(
        targets=(
            "churn",
            "churned",
            "is_churn",
            "exited",
            "attrition",
            "attrition_flag",
            "是否流失",
        ),
        stems=("churn", "attrit", "exited", "cancel", "left", "lost", "leave", "流失"),
    ),
    from_log=from_log,
)
