"""Reasons: Shapley values, sampled through the scoring kernels, so one method serves every model.

A path starts from the typical customer and swaps in this customer's values one topic at a time. A
topic is a field, or some near twins. Its effect is the change that it makes to the score, averaged
over paths. Each path's changes add up to the score less the base score, and so the effects do too.

A few paths are enough, for two reasons. They are chosen to be unlike each other. And most of what
they would miss is the bend from log-odds to probability, which is worked out without the model.
A customer gets more paths for as long as theirs disagree.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from itertools import permutations
from typing import NamedTuple

import numpy as np

from propensity_core.arrays import Bools, Floats, Ints, Matrix
from propensity_core.kernels import kernel
from propensity_core.model.blend import Blend, UpliftOf
from propensity_core.model.manifest import Manifest
from propensity_core.model.scores import Reason
from propensity_core.model.wording import Glossary
from propensity_core.parallel import map_in_order
from propensity_core.schema.rows import Rows
from propensity_core.scoring.options import ScoreOptions

_MOST_MICROSECONDS = 1200
"""What the paths of one record may cost, by the model's own estimate."""
_ROUNDS = (2, 4, 8)
"""The pairs of paths that the model has scored after each."""
_PAIRS = 24
"""Those that give the bend."""
_TOLERANCE = 0.15
"""The effects' standard error that ends the rounds, as a share of the largest effect."""
_MOST_EXACT = 5
"""Up to so many changed topics, every path is taken."""
_CELLS_AT_ONCE = 200_000
_ROWS_AT_ONCE = 4096


class Shapley:
    """Shares out a score among topics. A customer's effects depend on their own values alone."""

    def __init__(
        self, model: Blend | UpliftOf, typical: Matrix, topics: Sequence[Sequence[int]]
    ) -> None:
        self._model, self._typical = model, np.ascontiguousarray(typical[:, 0])
        self._topics = np.empty(len(typical), np.int64)
        for topic, lines in enumerate(topics):
            self._topics[lines] = topic
        self._order = np.concatenate(topics)
        self._count = len(topics)
        # Twins shorten the paths. Part of that saving goes to more paths, and the rest to speed.
        share = max(len(topics) / len(typical), 0.4)
        self._stop_cost = (model.microseconds() + 0.002 * len(typical)) / share

    @cached_property
    def base(self) -> float:
        """The typical customer's score. It waits for its first use, as it needs the kernels."""
        return float(self._model.probability(self._typical[:, None])[0])

    def effects(
        self, values: Matrix, scores: Floats, checkpoint: Callable[[], None] | None = None
    ) -> tuple[Floats, Ints]:
        """By customer and topic: the effect, and the first field that is not typical, or -1."""
        customers = np.ascontiguousarray(values.T)
        speakers = _speakers(customers, self._typical, self._order, self._topics, self._count)
        effects, changed = np.zeros(speakers.shape), speakers >= 0
        counts = changed.sum(axis=1)
        for count in set(counts.tolist()) - {0}:
            affordable = int(_MOST_MICROSECONDS / (2 * count * self._stop_cost))
            paths = _paths(count, min(max(affordable, 1), _ROUNDS[-1]))
            bends = count > _MOST_EXACT and isinstance(self._model, Blend)
            alike = np.flatnonzero(counts == count)
            step = 1 + _CELLS_AT_ONCE // (paths.rounds[0][1] * len(values))
            for start in range(0, len(alike), step):
                rows = alike[start : start + step]
                known = np.stack([np.full(len(rows), self.base), scores[rows]], axis=1)
                for walked, width in paths.rounds:
                    if checkpoint:
                        checkpoint()
                    swapped = paths.stops[known.shape[1] : width].T.copy()
                    stops = _stops(customers, rows, changed, self._typical, self._topics, swapped)
                    found = self._model.probability(stops).reshape(len(rows), swapped.shape[1])
                    known = np.concatenate([known, found], axis=1)
                    visits = paths.visits[:walked]
                    unsure = _average(known, rows, changed, visits, paths.orders, bends, effects)
                    rows, known = rows[unsure], known[unsure]
                    if not len(rows):
                        break
        return effects, speakers


class Explainer:
    """Gives the reasons of an answer."""

    def __init__(self, manifest: Manifest, model: Blend | UpliftOf) -> None:
        self._schema, self._glossary = manifest.record, Glossary(manifest.record, manifest.log)
        self._shapley = Shapley(model, self._schema.typical, self._glossary.topics)
        self._plainest = np.array([lines[0] for lines in self._glossary.topics])
        self.count = len(self._plainest)
        """The most reasons that a row can have."""

    @property
    def base(self) -> float:
        """The typical customer's score."""
        return self._shapley.base

    def reasons(
        self,
        rows: Rows,
        scores: Floats,
        options: ScoreOptions,
        checkpoint: Callable[[], None] | None = None,
    ) -> list[list[Reason] | None]:
        """The largest effects on each row that has a score. `checkpoint` may raise, to stop."""
        found: list[list[Reason] | None] = [None] * len(rows)
        scored, day = np.flatnonzero(~np.isnan(scores)), options.rules.day

        @lru_cache(maxsize=1 << 16)
        def described(line: int, value: float, lag: int) -> tuple[str, str | float | None, str]:
            field = self._schema.fields[line]
            sent = value + lag if field.kind == "date" else value
            shown = None if math.isnan(value) else field.display(sent, options.rules)
            return field.name, shown, self._glossary.say(line, value, shown)

        def shared_out(some: Ints) -> tuple[Floats, Ints]:
            return self._shapley.effects(rows.values[:, some], scores[some], checkpoint)

        parts = [scored[at : at + _ROWS_AT_ONCE] for at in range(0, len(scored), _ROWS_AT_ONCE)]
        shares = map_in_order(shared_out, parts) if parts[1:] else map(shared_out, parts)
        for some, (effects, speakers) in zip(parts, shares, strict=True):
            largest = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, : options.reasons]
            chosen = np.arange(len(some))[:, None], largest
            lines = np.where(speakers < 0, self._plainest, speakers)[chosen]
            lags = 0 * some if rows.days is None else day - rows.days[some]
            columns = some, lags, lines, rows.values[lines, some[:, None]], effects[chosen]
            for row, lag, *own in zip(*(column.tolist() for column in columns), strict=True):
                found[row] = reasons = []
                for line, value, effect in zip(*own, strict=True):
                    name, shown, text = described(line, value, lag)
                    reasons.append({"field": name, "value": shown, "effect": effect, "text": text})
        return found

    def warm_up(self) -> None:
        """Load the kernels."""
        self._shapley.effects(self._schema.typical * np.nan, np.zeros(1))


class _Paths(NamedTuple):
    stops: Bools
    """For each distinct stop and changed topic, whether it is swapped in. The ends come first."""
    visits: Ints
    """The stops along each path that the model may score."""
    orders: Ints
    """The topics in the order of each path. Those that the model may score come first."""
    rounds: list[tuple[int, int]]
    """How many paths have been walked after each, and how many of the stops they need."""


@lru_cache(maxsize=256)
def _paths(count: int, pairs: int) -> _Paths:
    """A path and its reverse cancel most of each other's error. A shared stop is scored once."""
    if count <= _MOST_EXACT:
        turns = np.array(list(permutations(range(count))))
        walked = [len(turns)]
    else:
        forward = _unlike_turns(count)
        turns = np.stack([forward, count - 1 - forward], axis=1).reshape(-1, count)
        walked = sorted({2 * min(own, pairs) for own in _ROUNDS})
    swapped = (turns[: walked[-1], None, :] < np.arange(count + 1)[:, None]).reshape(-1, count)
    swapped = np.r_[swapped[[0, -1]], swapped]
    keys = np.packbits(swapped, axis=1).view(f"V{(count + 7) // 8}").ravel()
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    visits = firsts.argsort().argsort()[places[2:]].reshape(-1, count + 1)
    rounds = [(paths, int(visits[:paths].max()) + 1) for paths in walked]
    return _Paths(swapped[np.sort(firsts)], visits, turns.argsort(axis=1), rounds)


def _unlike_turns(count: int) -> Ints:
    """Each topic's turn on each path. The next path is the draw least like those before it."""
    # RandomState's stream is frozen, so reasons stay the same across NumPy releases.
    draws = np.random.RandomState(count).rand(max(2000 // count, _PAIRS), count).argsort(axis=1)
    if len(draws) == _PAIRS:
        return draws
    # Two paths are alike where a topic has the same others on each side, either way round.
    sides = np.sign(draws.T[:, :, None] - draws).astype(np.float32)
    likeness = ((sides @ sides.transpose(0, 2, 1)) ** 2).sum(axis=0, dtype=float)
    chosen = [0]
    while len(chosen) < _PAIRS:
        chosen.append(int(likeness[chosen].sum(axis=0).argmin()))
    return draws[chosen]


@kernel
def _speakers(customers: Matrix, typical: Matrix, order: Ints, topics: Ints, count: int) -> Ints:
    speakers = np.full((len(customers), count), -1, np.int64)
    for row in range(len(customers)):
        for line in order[::-1]:
            if customers[row, line] != typical[line]:
                speakers[row, topics[line]] = line
    return speakers


@kernel
def _stops(
    customers: Matrix, rows: Ints, changed: Bools, typical: Matrix, topics: Ints, swapped: Bools
) -> Matrix:
    """The customers between the two ends of each row's paths."""
    width = swapped.shape[1]
    stops = np.empty((len(typical), len(rows) * width), np.float32)
    for at, row in enumerate(rows):
        places = np.cumsum(changed[row]) - 1
        for line in range(len(typical)):
            own, usual = customers[row, line], typical[line]
            out, chosen = stops[line, at * width :], swapped[max(places[topics[line]], 0)]
            for stop in range(width):
                out[stop] = own if chosen[stop] else usual
    return stops


@kernel
def _average(
    known: Floats, rows: Ints, changed: Bools, visits: Ints, orders: Ints, bends: bool, out: Floats
) -> Bools:
    """Write each topic's mean step along the paths into `out`, and tell where the paths disagree.

    `known` holds each row's score at each stop.
    """
    paths, count = orders.shape
    log_odds, unsure = np.empty(known.shape[1]), np.empty(len(rows), np.bool_)
    effects, factors, pair = np.empty(count), np.empty(count), np.empty(count)
    for at, row in enumerate(rows):
        unsure[at] = _mean_steps(known[at], visits, orders, pair, effects)
        if bends:
            for stop, score in enumerate(known[at]):
                log_odds[stop] = np.log((score + 1e-9) / (1 + 1e-9 - score))
            unsure[at] = _mean_steps(log_odds, visits, orders, pair, factors)
            np.exp(factors, factors)
            # If each topic only multiplied the odds, all the paths would differ so from the few.
            for path in range(paths):
                weight, odds = 1 / paths - (path < len(visits)) / len(visits), np.exp(log_odds[0])
                before = 1 / (1 + odds)
                for topic in orders[path]:
                    odds *= factors[topic]
                    effects[topic] += weight * (before - 1 / (1 + odds))
                    before = 1 / (1 + odds)
        for place, topic in enumerate(np.flatnonzero(changed[row])):
            out[row, topic] = effects[place]
    return unsure


@kernel
def _mean_steps(stops: Floats, visits: Ints, orders: Ints, pair: Floats, out: Floats) -> bool:
    """Also whether the pairs of paths differ too much. `pair` is room to work in."""
    out[:], pair[:], squares, pairs = 0, 0, 0.0, len(visits) / 2
    for path in range(len(visits)):
        for turn in range(len(out)):
            step = stops[visits[path, turn + 1]] - stops[visits[path, turn]]
            topic = orders[path, turn]
            out[topic] += step / len(visits)
            squares += path % 2 * ((pair[topic] + step) / 2) ** 2 / pairs
            pair[topic] = step
    largest = 0.0
    for mean in out:
        squares, largest = squares - mean**2, max(largest, abs(mean))
    return squares > (pairs - 1) * (_TOLERANCE * largest) ** 2
