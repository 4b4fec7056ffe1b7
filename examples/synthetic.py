"""Synthetic customers. No row describes a real person.

`python -m examples.synthetic` writes the files in this folder again.
"""

from pathlib import Path

import numpy as np
import pandas as pd


def bank_customers(count: int, seed: int = 0) -> pd.DataFrame:
    """Calls in a made-up campaign, with the columns of the UCI Bank Marketing file."""
    random = np.random.default_rng(seed)

    def pick(values: str, weights: list[int] | None = None) -> np.ndarray:
        shares = None if weights is None else np.array(weights) / sum(weights)
        return random.choice(values.split(), count, p=shares)

    boom = random.random(count)
    earlier = pick("nonexistent failure success", [80, 13, 7])
    calls = pd.DataFrame(
        {
            "id": [f"{number:05}" for number in range(1, count + 1)],
            "age": (18 + random.gamma(5, 4.6, count)).clip(max=95).astype(int),
            "job": pick(
                "admin. blue-collar management retired services student technician unknown"
            ),
            "marital": pick("married single divorced", [6, 3, 1]),
            "education": pick("basic.9y high.school professional.course university.degree"),
            "default": pick("no unknown", [4, 1]),
            "housing": pick("yes no"),
            "loan": pick("yes no", [1, 5]),
            "contact": pick("cellular telephone", [2, 1]),
            "month": pick("mar apr may jun jul aug sep oct nov dec"),
            "day_of_week": pick("mon tue wed thu fri"),
            "duration": random.integers(20, 400, count),
            "campaign": random.geometric(0.4, count),
            "pdays": np.where(earlier == "success", random.integers(1, 20, count), 999),
            "previous": np.where(earlier == "nonexistent", 0, random.integers(1, 4, count)),
            "poutcome": earlier,
            "emp.var.rate": (4.6 * boom - 3.2).round(1),
            "cons.price.idx": random.uniform(92.3, 94.7, count).round(2),
            "cons.conf.idx": random.uniform(-50, -27, count).round(1),
            "euribor3m": (0.7 + 4.2 * boom).round(3),
            "nr.employed": (4970 + 250 * boom).round(),
        }
    )
    log_odds = (
        -0.9
        - 2.6 * boom
        + 2.2 * (earlier == "success")
        + 0.7 * (calls["contact"] == "cellular")
        + 0.8 * calls["job"].isin(["retired", "student"])
        + 0.9 * (calls["age"] > 60)
        - 0.15 * calls["campaign"]
    )
    subscribed = random.logistic(size=count) < log_odds
    calls["duration"] += 300 * subscribed
    return calls.assign(y=np.where(subscribed, "yes", "no"))


def subscribers(count: int, seed: int = 0) -> pd.DataFrame:
    """A made-up company's customers on 2024-06-30, with one column of each kind."""
    random = np.random.default_rng(seed)
    days = random.integers(0, 1500, count)
    fee = random.uniform(15, 120, count).round(2)
    table = pd.DataFrame(
        {
            "Customer ID": [f"C-{number:05}" for number in range(1, count + 1)],
            "Signup Date": (np.datetime64("2024-06-30") - days).astype(str),
            "Age": random.integers(18, 80, count),
            "Plan": random.choice(["Basic", "Plus", "Family", "None"], count),
            "City": [f"City {number}" for number in random.integers(1, 60, count)],
            "Area Code": random.choice([408, 415, 510], count),
            "Autopay": random.choice(["Yes", "No"], count),
            "Monthly Fee": fee,
            "Support Calls": random.poisson(1.2, count),
            "Device Price": random.choice(["Unknown", "30", "80", "150", "400"], count),
            "Satisfaction": random.choice(["", "1", "2", "3", "4", "5"], count),
        }
    )
    log_odds = (
        -1.6
        - days / 600
        + fee / 70
        + 0.6 * table["Support Calls"]
        - 1.0 * (table["Autopay"] == "Yes")
        + 0.8 * table["Satisfaction"].isin(["1", "2"])
    )
    return table.assign(Churn=np.where(random.logistic(size=count) < log_odds, "Yes", "No"))


if __name__ == "__main__":
    folder = Path(__file__).parent
    bank_customers(1500).to_csv(folder / "synthetic_bank.csv", index=False)
    record = bank_customers(1, seed=4).drop(columns=["duration", "y"]).iloc[0]
    (folder / "synthetic_record.json").write_text(record.to_json(indent=2) + "\n")
    subscribers(1500).to_csv(folder / "synthetic_churn.csv", index=False)
