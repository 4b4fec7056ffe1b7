"""A synthetic marketplace. No row describes a real person.

`python -m examples.synthetic_shop` writes the files in this folder again.
"""

from pathlib import Path

import numpy as np
import pandas as pd

DAYS = 365
MERCHANTS = 30


def shopping_log(users: int, seed: int = 0) -> pd.DataFrame:
    """A year of views and orders. Loyal users, sticky merchants and big baskets bring repeats."""
    random = np.random.default_rng(seed)
    stickiness = random.normal(0, 0.9, MERCHANTS)
    rows = []

    def visit(user: int, merchant: int, day: int, actions: list[str]) -> None:
        for action in actions:
            item = merchant * 10 + random.integers(6)
            time = pd.Timestamp("2025-01-01") + pd.Timedelta(
                days=day, minutes=random.integers(1440)
            )
            quantity = {"purchase": random.integers(1, 4), "return": 1}.get(action)
            goods = f"S{item:03}", f"C{item % 7}", f"B{merchant // 2}"
            price = quantity and 4.5 + item % 13
            rows.append((f"U{user:04}", time, f"M{merchant:02}", *goods, action, quantity, price))

    for user in range(1, users + 1):
        loyalty = random.normal(0, 1)
        for merchant in random.choice(MERCHANTS, random.integers(2, 9), replace=False):
            day, lines = int(random.integers(DAYS)), int(random.geometric(0.6))
            visit(user, merchant, max(day - random.integers(9), 0), ["view"] * random.poisson(0.7))
            if random.random() < 0.15:
                continue
            visit(user, merchant, day, ["purchase"] * lines)
            if random.random() < 0.04 and day + 3 < DAYS:
                visit(user, merchant, day + 3, ["return"])
            log_odds = -2.2 + loyalty + stickiness[merchant] + 0.7 * lines
            while random.logistic() < log_odds and (day := day + random.integers(1, 50)) < DAYS:
                visit(user, merchant, day, ["purchase"])
                log_odds -= 1
    names = "customer_id time merchant sku category brand action quantity price"
    log = pd.DataFrame(rows, columns=names.split()).astype({"quantity": "Int64"})
    return log.sort_values("time", kind="stable", ignore_index=True)


def shoppers(users: int, seed: int = 0) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    ids = [f"U{user:04}" for user in range(1, users + 1)]
    ages, genders = random.integers(18, 75, users), random.choice(["female", "male", ""], users)
    return pd.DataFrame({"customer_id": ids, "age": ages, "gender": genders})


if __name__ == "__main__":
    folder = Path(__file__).parent
    shopping_log(300).to_csv(folder / "synthetic_shop.csv", index=False)
    shoppers(300).to_csv(folder / "synthetic_shoppers.csv", index=False)
