import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from examples.synthetic import bank_customers
from propensity_core.model.network import ACTIVATIONS, Network
from tests.support import manifest_of, scores_of

FEW_FOLDS = ("--folds", 2)


@pytest.mark.parametrize(
    "method",
    [
        "mlp",
        "logistic",
        "forest --param trees=50",
        "ibrf --param trees=50",
        "lightgbm",
        "xgboost",
        "catboost",
        "bagging",
        "auto",
    ],
)
def test_each_method_learns_and_is_calibrated(train, tmp_path, method):
    train("bank", bank_customers(4000, seed=2), "--method", *method.split(), *FEW_FOLDS)
    unseen = bank_customers(5000, seed=1)
    truth = unseen["y"] == "yes"
    probability = scores_of(tmp_path / "store", "bank", unseen)["probability"]
    area = roc_auc_score(truth, probability)
    assert area > 0.74
    assert manifest_of(tmp_path / "store", "bank")["metrics"]["auc"] == pytest.approx(
        area, abs=0.04
    )
    thirds = pd.qcut(probability, 3)
    assert (truth - probability).groupby(thirds).mean().abs().max() < 0.05


def test_one_seed_gives_one_model_on_any_number_of_cores(train, tmp_path, monkeypatch):
    def checksum(seed):
        train("bank", bank_customers(400), "--method", "auto", "--seed", seed, *FEW_FOLDS)
        return manifest_of(tmp_path / "store", "bank")["checksums"]["arrays.npz"]

    first = checksum(1)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert checksum(1) == first != checksum(2)


def test_bagging_combines_its_four_members(train, tmp_path):
    assert (
        "Leaderboard" in train("bank", bank_customers(600), "--method", "bagging", *FEW_FOLDS).out
    )
    board = manifest_of(tmp_path / "store", "bank")["leaderboard"]
    assert {e["name"] for e in board if e["weight"]} == {
        "logistic",
        "forest",
        "lightgbm",
        "xgboost",
    }


@pytest.mark.parametrize("activation", ["logistic", "tanh"])
def test_the_network_can_be_shaped(train, tmp_path, activation):
    shape = ["--layers", "5", "--activation", activation, "--rate", 0.01]
    train("bank", bank_customers(600), "--method", "mlp", *shape, *FEW_FOLDS)
    (entry,) = manifest_of(tmp_path / "store", "bank")["leaderboard"]
    assert (entry["parameters"]["layers"], entry["parameters"]["rate"]) == ([5], 0.01)
    with np.load(next((tmp_path / "store" / "bank").glob("2*/arrays.npz"))) as arrays:
        assert arrays["member0.widths"][1:].tolist() == [5, 1]


def test_tuning_tries_variants_and_serves_the_best(train, tmp_path):
    flags = ["--method", "lightgbm", "--tune", "--param", "leaves=4", "--time-budget", 6]
    train("bank", bank_customers(600), *flags, *FEW_FOLDS)
    board = manifest_of(tmp_path / "store", "bank")["leaderboard"]
    assert 1 < len(board) <= 16
    assert sum(entry["weight"] > 0 for entry in board) == 1
    assert {entry["parameters"]["leaves"] for entry in board} == {4}


def test_a_small_budget_makes_a_smaller_plan(train, tmp_path):
    train("bank", bank_customers(2000), "--method", "auto", "--time-budget", 1)
    (entry,) = manifest_of(tmp_path / "store", "bank")["leaderboard"]
    assert entry["parameters"]["rounds"] <= entry["parameters"]["most_rounds"] <= 200


@pytest.mark.parametrize("widths", [[7, 1], [9, 6, 5, 1]])
@pytest.mark.parametrize("activation", range(len(ACTIVATIONS)))
def test_a_network_gives_a_row_the_same_score_in_any_batch(widths, activation):
    random, widths = np.random.default_rng(0), np.array(widths)
    weights = random.normal(size=((widths[:-1] + 1) * widths[1:]).sum())
    network = Network(np.arange(widths[0], dtype=np.uint32), widths, weights, np.array(activation))
    features = random.normal(size=(widths[0], 150)).astype(np.float32)
    alone = [network.log_odds(column[:, None].copy())[0] for column in features.T]
    assert network.log_odds(features).tolist() == alone


def test_the_default_finds_a_sharp_rule_in_a_small_table(train, tmp_path):
    def table(count, seed):
        numbers = np.random.default_rng(seed).uniform(0, 100, (count, 6)).round(1)
        frame = pd.DataFrame(numbers, columns=list("abcdef"))
        return frame.assign(churn=(frame["a"] + frame["b"] > 130) ^ (frame["c"] > 85))

    train("churn", table(800, 0), "--method", "auto", *FEW_FOLDS)
    unseen = table(2000, 1)
    probability = scores_of(tmp_path / "store", "churn", unseen)["probability"]
    assert roc_auc_score(unseen["churn"], probability) > 0.99


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--method", "svm"], "no method 'svm'"),
        (["--method", "ibrf", "--param", "q=1"], "no parameter 'q'"),
        (["--method", "ibrf", "--param", "m=0.1", "--param", "d=0.9"], "between 0 and 1"),
        (["--method", "mlp", "--layers", "0"], "layers"),
        (["--name", "../elsewhere"], "cannot name a model"),
        (["--ignore", "agee"], "did you mean 'age'"),
    ],
)
def test_a_wrong_option_gives_one_message(train, flags, message):
    assert message in train("bank", bank_customers(200), *flags, status=1).err
