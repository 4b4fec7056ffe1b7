"""What all buyers' events showed of a merchant and its goods, as that stood at the cutoff."""

import io
from collections.abc import Mapping
from functools import cached_property
from typing import Literal, Self

import numpy as np
import polars as pl
import pydantic

from propensity_core.arrays import Floats, Ints, Matrix
from propensity_core.events.actions import BROWSING
from propensity_core.events.history import UNIT, Examples
from propensity_core.events.keys import MISSING, find, joined, keys_of
from propensity_core.features import MONTH, FeatureSet, Lines, means, named, ratio, topic
from propensity_core.kernels import kernel
from propensity_core.schema.fields import UNSEEN, CategoryField, Field
from propensity_core.text.phrases import Phrase

Totals = dict[str, Floats]
OVERALL = "overall"
GOODS = ("category", "brand", "item")

_COUNTS = (
    "purchases",
    "events",
    "active_days",
    "items",
    "categories",
    "users",
    "brands",
    *BROWSING,
)
_STANDING = (
    *("share_of_sales", "recent_share_of_sales", "recent_growth", "repeat_lift"),
    *("repeat_speed_lift", "buying_days_lift"),
)
_OF_MERCHANT = (
    *(*_COUNTS, "purchases_per_click", "repeat_rate", *_STANDING, "buyers"),
    *("buyer_share_of_users", "events_per_user", "buying_days_spread", "amount_per_buying_day"),
)
_AT_MERCHANT = ("share", "share_of_sales", "repeat_speed_lift", "comeback_lift")

_PRIOR_BUYERS = 10
_OLDEST_AGE_BAND = 15


class Periods(pydantic.BaseModel, frozen=True):
    """Cuts the training log into periods. Totals are kept for the end of each."""

    first_day: int
    last_day: int
    step: int

    @property
    def count(self) -> int:
        """How many there are."""
        return (self.last_day - self.first_day) // self.step + 1

    def of(self, days: Ints) -> Ints:
        """The period of each day."""
        return (days - self.first_day) // self.step

    def finished(self, cutoffs: Ints) -> Ints:
        """The last period that holds nothing after the cutoff, or a negative number."""
        return np.where(cutoffs > self.last_day, self.count - 1, self.of(cutoffs + 1) - 1)

    def elapsed(self, periods: Ints) -> Ints:
        """The days from the log's start to the end of each period."""
        return np.minimum((periods + 1) * self.step, self.last_day - self.first_day + 1).clip(0)


class Ledger:
    """Running totals of one kind of thing, such as brands."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.keys, which = np.unique(frame["key"].to_numpy(), return_inverse=True)
        self._stamps = (which << 32) + frame["period"].to_numpy()
        totals = frame.drop("key", "period")
        self._names = totals.columns
        self._totals = np.array(totals.to_numpy(), np.float32, order="C")

    def frame(self) -> pl.DataFrame:
        """A row for each `key` and `period` with a change."""
        stamps = {"key": self.keys[self._stamps >> 32], "period": self._stamps & 0xFFFFFFFF}
        return pl.DataFrame(stamps | dict(zip(self._names, self._totals.T, strict=True)))

    def at(self, keys: Ints, periods: Ints) -> Totals:
        """Each thing's totals at the end of its period."""
        asked = (np.ascontiguousarray(line, np.int64) for line in (keys, periods))
        totals = _totals_at(self.keys, self._stamps, self._totals, *asked)
        return dict(zip(self._names, totals, strict=True))


@kernel
def _totals_at(known: Ints, stamps: Ints, totals: Matrix, keys: Ints, periods: Ints) -> Floats:
    """Zeros for a thing that had not been seen."""
    found = np.zeros((totals.shape[1], len(keys)))
    for at in range(len(keys)):
        which = np.searchsorted(known, keys[at])
        if which < len(known) and known[which] == keys[at]:
            row = np.searchsorted(stamps, (which << 32) + periods[at], side="right") - 1
            if row >= 0 and stamps[row] >> 32 == which:
                for line in range(len(found)):
                    found[line, at] = totals[row, line]
    return found


class Market(FeatureSet, frozen=True):
    """Sales and repeat rates of the merchant and of the goods bought, and who else buys there."""

    kind: Literal["market"] = "market"
    periods: Periods
    groups: dict[str, str] = pydantic.Field({})
    """The profile's fields that hold the `age` and the `gender`."""
    merchants: tuple[str, ...] = ()
    """With any, the merchant itself is a feature."""
    ledgers: dict[str, Ledger] = pydantic.Field({}, exclude=True)

    @cached_property
    def names(self) -> list[str]:
        names = [f"merchant_{name}" for name in _OF_MERCHANT]
        names += [f"merchant_{group}_affinity" for group in self.groups]
        for role in (role for role in GOODS if role in self.ledgers):
            names += [f"{role}_{name}" for name in (*_STANDING, "comeback_lift")]
            if f"merchant_{role}" in self.ledgers:
                names += [f"{role}_merchant_{name}" for name in _AT_MERCHANT]
        return names + ["merchant"] * bool(self.merchants)

    @property
    def phrases(self) -> dict[str, Phrase]:
        phrases = {
            **topic(
                "merchant's repeats",
                merchant_repeat_rate="{percent} of this merchant's buyers come back",
                merchant_buying_days_spread="Spread in how often this merchant's buyers come",
            ),
            **topic(
                "merchant's size",
                merchant_buyers="This merchant has had {buyer}",
                merchant_users="This merchant has had {visitor}",
                merchant_purchases="This merchant has made {sale}",
                merchant_events="This merchant has seen {event}",
                merchant_active_days="This merchant has been active on {day}",
                merchant_clicks="This merchant has had {click}",
                merchant_carts="This merchant has had {cart addition}",
                merchant_favourites="This merchant has had {favourite}",
            ),
            **topic(
                "merchant's range",
                merchant_items="This merchant offers {item}",
                merchant_categories="This merchant offers {category}",
                merchant_brands="This merchant offers {brand}",
            ),
            **topic(
                "merchant's buyers",
                merchant_buyer_share_of_users="{percent} of this merchant's visitors buy",
                merchant_purchases_per_click="This merchant makes {number} sales for each click",
                merchant_events_per_user="This merchant sees {event} for each visitor",
            ),
            "merchant_amount_per_buying_day": Phrase(
                "This merchant's buyers spend {money} a visit"
            ),
            "merchant": Phrase("Merchant"),
        }
        for group in self.groups:
            words = f"This merchant has {{times}} its share of buyers of their {group}"
            phrases[f"merchant_{group}_affinity"] = Phrase(words, "likeness to buyers")
        phrases |= _standing_phrases("merchant", "this merchant", "merchant's")
        for role in GOODS:
            phrases |= _standing_phrases(role, f"the {role} bought", f"{role}'s")
            phrases |= _standing_phrases(f"{role}_merchant", f"the {role} here", f"{role}'s")
            words = f"This merchant has {{percent}} of the sales of the {role} bought"
            phrases[f"{role}_merchant_share"] = Phrase(words, f"{role}'s size")
        return phrases

    def compute(self, examples: Examples, profiles: Lines) -> Matrix:
        merchants, periods = examples.merchant_keys, self.periods.finished(examples.cutoffs)
        totals, lines = self._standing("merchant", merchants, periods)
        mean_days = ratio(totals["buying_days"], totals["buyers"])
        spread = ratio(totals["buying_days_squared"], totals["buyers"]) - mean_days**2
        lines |= {
            "buyers": totals["buyers"],
            "buyer_share_of_users": ratio(totals["buyers"], totals["users"]),
            "events_per_user": ratio(totals["events"], totals["users"]),
            "buying_days_spread": np.sqrt(spread.clip(0)),
            "amount_per_buying_day": ratio(totals["amount"] / UNIT, totals["buying_days"]),
        }
        lines = basic_merchant_features(totals) | named("merchant", lines)
        lines |= self._affinities(profiles, merchants, periods, totals)
        if self.merchants:
            places = find(self._merchant_keys[0], merchants, self._merchant_keys[1])
            lines["merchant"] = np.where(places >= 0, places, UNSEEN)
        return self.stacked(lines | self._goods(examples, periods))

    def of_profiles(self, profiles: Lines, merchants: Ints, cutoffs: Ints) -> Lines:
        periods = self.periods.finished(cutoffs)
        return self._affinities(
            profiles, merchants, periods, self.ledgers["merchant"].at(merchants, periods)
        )

    def cautions(self, examples: Examples) -> dict[str, dict[int, str]]:
        unseen = np.flatnonzero(find(self.ledgers["merchant"].keys, examples.merchant_keys) < 0)
        message = "is not in the training log, so it is scored as a merchant with no past"
        return {"merchant_id": dict.fromkeys(unseen.tolist(), message)}

    def field(self, name: str) -> Field:
        if name == "merchant":
            return CategoryField(name=name, values=self.merchants, open=True)
        return super().field(name)

    def files(self) -> dict[str, bytes]:
        return {
            f"totals_{n}.parquet": parquet_bytes(own.frame()) for n, own in self.ledgers.items()
        }

    def loaded(self, files: Mapping[str, bytes]) -> Self:
        ledgers = {
            name.removeprefix("totals_").removesuffix(".parquet"): Ledger(pl.read_parquet(content))
            for name, content in files.items()
            if name.startswith("totals_")
        }
        return type(self)(**self.model_dump(), ledgers=ledgers)

    @cached_property
    def _merchant_keys(self) -> tuple[Ints, Ints]:
        keys = keys_of(self.merchants)
        return keys, keys.argsort()

    def _standing(self, name: str, keys: Ints, periods: Ints) -> tuple[Totals, Lines]:
        """Sizes and repeat rates against all of their kind, which do not grow with the log."""
        ledger, everything = self.ledgers[name], self.ledgers[OVERALL + name]
        month_ago, elapsed = (
            periods - max(MONTH // self.periods.step, 1),
            self.periods.elapsed(periods),
        )
        nothing = np.zeros(len(keys), np.int64)
        own, all_ = ledger.at(keys, periods), everything.at(nothing, periods)
        recent = own["buying_days"] - ledger.at(keys, month_ago)["buying_days"]
        all_recent = all_["buying_days"] - everything.at(nothing, month_ago)["buying_days"]

        def lift(part: str, whole: Floats, all_whole: Floats) -> Floats:
            """What happened over what was to be expected, drawn to 1 where little is known."""
            prior = _PRIOR_BUYERS * ratio(all_[part], all_["buyers"])
            return ratio(own[part] + prior, whole * ratio(all_[part], all_whole) + prior)

        def waited(totals: Totals) -> Floats:
            return (totals["buyers"] - totals["repeat_buyers"]) * elapsed + totals["wait"]

        return own, {
            "share_of_sales": ratio(own["buying_days"], all_["buying_days"]),
            "recent_share_of_sales": ratio(recent, all_recent),
            "recent_growth": ratio(
                (recent + 1) * all_["buying_days"], (own["buying_days"] + 1) * all_recent
            ),
            "repeat_lift": lift("repeat_buyers", own["buyers"], all_["buyers"]),
            "repeat_speed_lift": lift("repeat_buyers", waited(own), waited(all_)),
            "buying_days_lift": lift("buying_days", own["buyers"], all_["buyers"]),
            "comeback_lift": lift("comebacks", own["first_lines"], all_["first_lines"]),
        }

    def _affinities(self, profiles: Lines, merchants: Ints, periods: Ints, totals: Totals) -> Lines:
        """How many more of the merchant's buyers are in the user's group than chance would give."""
        lines: Lines = {}
        for name, group in groups_of(self.groups, profiles).items():
            alike = self.ledgers[name].at(joined(merchants, group), periods)["buyers"]
            everywhere = self.ledgers[OVERALL + name].at(group, periods)["buyers"]
            everyone = self.ledgers[OVERALL + "merchant"].at(0 * group, periods)["buyers"]
            expected = totals["buyers"] * ratio(everywhere, everyone)
            lines[f"merchant_{name}_affinity"] = (alike + 2) / (expected + 2)
        return lines

    def _goods(self, examples: Examples, periods: Ints) -> Lines:
        """Means over the lines that the pair bought."""
        bought = examples.pair_purchases
        owner, places = bought.positions()
        merchants, periods = examples.merchant_keys[owner], periods[owner]
        lines: Lines = {}
        for role in (role for role in GOODS if role in self.ledgers):
            keys = examples.histories.keys[role][bought.line[role][places]]
            totals, found = self._standing(role, keys, periods)
            if (here := f"merchant_{role}") in self.ledgers:
                own, rates = self._standing(here, joined(merchants, keys), periods)
                rates["share"] = ratio(own["buying_days"], totals["buying_days"])
                found |= {f"merchant_{name}": rates[name] for name in _AT_MERCHANT}
            lines |= named(role, means(found, owner, keys != MISSING, len(examples)))
        return lines


def _standing_phrases(prefix: str, what: str, whose: str) -> dict[str, Phrase]:
    repeats, size = f"{whose} repeats", f"{whose} size"
    phrases = {
        "repeat_lift": Phrase(f"Buyers of {what} come back at {{times}} the usual rate", repeats),
        "repeat_speed_lift": Phrase(
            f"Buyers of {what} come back {{times}} as fast as usual", repeats
        ),
        "buying_days_lift": Phrase(f"Buyers of {what} buy {{times}} as often as usual", repeats),
        "comeback_lift": Phrase(
            f"New buyers of {what} return at {{times}} the usual rate", repeats
        ),
        "share_of_sales": Phrase(f"{{percent}} of sales go to {what}", size),
        "recent_share_of_sales": Phrase(f"{{percent}} of last month's sales went to {what}", size),
        "recent_growth": Phrase(f"Last month, {what} had {{times}} its usual share of sales"),
    }
    return {f"{prefix}_{name}": phrase for name, phrase in phrases.items()}


def basic_merchant_features(totals: Totals) -> Lines:
    """Twelve counts and rates of the merchant."""
    lines: Lines = {name: totals[name] for name in _COUNTS}
    lines["purchases_per_click"] = ratio(totals["purchases"], totals["clicks"])
    lines["repeat_rate"] = ratio(totals["repeat_buyers"], totals["buyers"])
    return named("merchant", lines)


def groups_of(groups: Mapping[str, str], profiles: Lines) -> dict[str, Ints]:
    """Each user's gender and age group, or -1. An age in years is taken by its decade."""
    found = {}
    for group, name in groups.items():
        codes = np.nan_to_num(profiles[name], nan=-1).clip(-1, 1000).astype(np.int64)
        found[group] = np.where(codes > _OLDEST_AGE_BAND, 100 + codes // 10, codes)
    return found


def parquet_bytes(frame: pl.DataFrame) -> bytes:
    """A frame as a file for an artifact."""
    stream = io.BytesIO()
    frame.write_parquet(stream, statistics=False)
    return stream.getvalue()
