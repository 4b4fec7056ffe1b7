"""The public tables, and their fixed split into training and test rows."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd


@dataclass(frozen=True)
class PublicTable:
    name: str
    task: str
    file: str
    target: str
    autogluon: float
    """The test AUC recorded for AutoGluon 1.6, `best_quality`, 240 s on two cores."""
    ignored: tuple[str, ...] = ()
    """Costs and ids that the comparison leaves out, and that training would otherwise use."""

    def read(self, data: Path) -> pd.DataFrame:
        separator = ";" if self.name == "uci" else ","
        return pd.read_csv(data / self.file, sep=separator, dtype=str, keep_default_na=False)

    def split(self, data: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Every fourth row is a test row; in the table of pairs, every fourth user."""
        table = self.read(data)
        test = table["user_id"].astype(int) % 4 == 0 if "user_id" in table else table.index % 4 == 3
        return table[~test], table[test]

    def outcomes(self, rows: pd.DataFrame) -> pd.Series:
        return rows[self.target].str.lower().isin(["yes", "1", "1.0"])

    def flags(self) -> list[str]:
        return [part for column in self.ignored for part in ("--ignore", column)]


_COSTS = ("C_FP", "C_FN", "C_TP", "C_TN")

TABLES = {
    table.name: table
    for table in (
        PublicTable("uci", "bank", "bank/bank-additional-full.csv", "y", 0.8049),
        PublicTable("tianchi", "bank", "bank/tianchi_train.csv", "subscribe", 0.8012),
        PublicTable("telco", "churn", "churn/Telco-Customer-Churn.csv", "Churn", 0.8605),
        PublicTable("mlc", "churn", "churn/mlc_churn_5000.csv", "churn", 0.9364),
        PublicTable("tv", "churn", "churn/churn_tv_subscriptions.csv.gz", "target", 0.7245, _COSTS),
        PublicTable("cell2cell", "churn", "churn/cell2cell.csv.gz", "Churn", 0.6847),
        PublicTable(
            "tmall", "repurchase", "tmall/pair_table.csv.gz", "label", 0.6766, ("merchant_id",)
        ),
    )
}
