"""A synthetic log with the size, skew and format of Tmall's. No row describes a real person."""

from pathlib import Path

import numpy as np
import polars as pl

EVENTS, USERS, LABELLED = 54_925_330, 424_170, 260_864
MERCHANTS, ITEMS, CATEGORIES, BRANDS = 4_995, 1_090_390, 1_658, 8_444

_DAYS = 185
_CHUNK_USERS = 20_000


def write_tmall(folder: Path, scale: float = 1, *, shuffled: bool = False) -> None:
    """Writes user_log.csv, user_info.csv and train.csv. `shuffled` scatters each user's rows."""
    random = np.random.default_rng(0)
    users, events = round(USERS * scale), round(EVENTS * scale)
    shop = _Shop(random)
    weights = random.lognormal(0, 1.05, users)
    counts = 1 + random.multinomial(events - users, weights / weights.sum())
    ids = random.permutation(users) + 1
    chunks = [
        shop.events(ids[start : start + _CHUNK_USERS], counts[start : start + _CHUNK_USERS])
        for start in range(0, users, _CHUNK_USERS)
    ]
    log = pl.concat(chunks)
    bought = log.filter(action_type=2).group_by("user_id", merchant_id="seller_id")
    new = bought.agg(pl.col("time_stamp").min(), lines=pl.len()).filter(time_stamp=1111)
    new = new.sort("user_id", "merchant_id").sample(round(LABELLED * scale), seed=0)
    log_odds = (
        -3.3 + shop.loyalty[new["merchant_id"].to_numpy()] + 0.6 * np.log(new["lines"].to_numpy())
    )
    labels = (random.logistic(size=new.height) < log_odds + 0.3).astype(int)
    new.select("user_id", "merchant_id", label=labels).write_csv(folder / "train.csv")

    log = log.sample(fraction=1, shuffle=True, seed=0) if shuffled else log
    stamps = pl.col("time_stamp").cast(pl.String).str.zfill(4)
    log.lazy().with_columns(stamps).sink_csv(folder / "user_log.csv")
    ages = random.choice(9, users, p=[0.22, 0.001, 0.125, 0.264, 0.19, 0.097, 0.083, 0.017, 0.003])
    genders = random.choice(3, users, p=[0.68, 0.29, 0.03])
    people = pl.DataFrame({"user_id": ids, "age_range": ages, "gender": genders})
    people.write_csv(folder / "user_info.csv")


class _Shop:
    def __init__(self, random: np.random.Generator) -> None:
        self._random = random
        popularity = random.lognormal(0, 1.25, MERCHANTS)
        self._shares = popularity / popularity.sum()
        self._stock = 1 + random.multinomial(
            ITEMS - MERCHANTS, self._shares**0.6 / (self._shares**0.6).sum()
        )
        self._first_item = self._stock.cumsum() - self._stock
        owner = np.repeat(np.arange(MERCHANTS), self._stock)
        self._items = random.permutation(ITEMS) + 1
        self._categories = (owner * 7 + random.geometric(0.15, ITEMS)) % CATEGORIES + 1
        brands = (owner * 5 + random.geometric(0.7, ITEMS)) % BRANDS + 1
        self._brands = np.where(random.random(ITEMS) < 0.002, 0, brands)
        self.loyalty = random.normal(0, 0.5, MERCHANTS + 1)
        dates = np.datetime64("2014-05-11") + np.arange(_DAYS)
        self._stamps = np.array([int(f"{day:%m%d}") for day in dates.tolist()])

    def events(self, users: np.ndarray, counts: np.ndarray) -> pl.DataFrame:
        """A user makes visits of a few events each, and a third of them go back to a merchant."""
        random, size = self._random, counts.sum()
        user = np.repeat(users, counts)
        opens = (random.random(size) < 0.38) | np.r_[True, user[1:] != user[:-1]]
        visit, visits = opens.cumsum() - 1, opens.sum()
        fresh = (random.random(visits) < 0.68) | np.r_[True, np.diff(user[opens]) != 0]
        merchant = random.choice(MERCHANTS, visits, p=self._shares)[fresh.cumsum() - 1][visit]
        sale = random.random(visits) < 0.19
        day = np.where(sale, _DAYS - 1, (_DAYS - 1) * random.random(visits) ** 0.7).astype(int)[
            visit
        ]
        item = self._first_item[merchant] + (
            self._stock[merchant] * random.random(size) ** 3
        ).astype(int)
        buying = np.where(sale[visit], 0.115, 0.047)
        dice = random.random(size)
        action = np.select([dice < buying, dice > 0.9986, dice > 0.944], [2, 1, 3], 0)
        columns = {"user_id": user, "item_id": self._items[item], "cat_id": self._categories[item]}
        columns |= {"seller_id": merchant + 1, "brand_id": self._brands[item]}
        frame = pl.DataFrame(columns | {"time_stamp": self._stamps[day], "action_type": action})
        return frame.cast(pl.Int32).with_columns(pl.col("brand_id").replace(0, None))
