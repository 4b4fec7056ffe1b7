import os

import pytest

from tests.support import ROOT, propensity, read_scores, saved, serving


@pytest.fixture(scope="session", autouse=True)
def _clean_environment():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PROPENSITY_")]:
            patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def artifacts(tmp_path_factory):
    """A bank and a churn model of the example files. Tests that change the store copy it."""
    folder = tmp_path_factory.mktemp("artifacts")
    for task, method in (("bank", "lightgbm"), ("churn", "logistic")):
        file = ROOT / "examples" / f"synthetic_{task}.csv"
        propensity("train", task, file, "--method", method, "--artifacts", folder)
    return folder


@pytest.fixture(scope="session")
def server(artifacts):
    with serving(artifacts) as running:
        yield running


@pytest.fixture
def bank_record(server):
    return server.get("/models/bank").json()["example"] | {"age": 41, "marital": "married"}


@pytest.fixture
def churn_record(server):
    dated = {"Signup Date": "2023-02-13", "as_of": "2024-06-30"}
    return server.get("/models/churn").json()["example"] | dated


@pytest.fixture
def score(artifacts, tmp_path):
    """Score a file with the command, and give the run and the rows that it wrote."""

    def run(model, file, *flags, status=0):
        output = tmp_path / "scores.csv"
        output.unlink(missing_ok=True)
        command = ["score", model, file, "-o", output, "--artifacts", artifacts, *flags]
        done = propensity(*command, status=status)
        return done, read_scores(output) if output.exists() else None

    return run


@pytest.fixture
def train(tmp_path):
    """Train on a frame with a quick method, into `tmp_path / "store"`."""

    def run(task, frame, *flags, status=0):
        method = [] if "--method" in flags else ["--method", "logistic"]
        file = saved(frame, tmp_path / "training.csv")
        store = ["--artifacts", tmp_path / "store"]
        return propensity("train", task, file, *method, *store, *flags, status=status)

    return run
