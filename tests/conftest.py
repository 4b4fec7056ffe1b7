import os

import pytest

from tests.support import ROOT, propensity, serving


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
