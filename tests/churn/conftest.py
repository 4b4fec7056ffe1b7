import pytest

from examples.synthetic_calls import call_log
from tests.churn.logs import DAYS, train
from tests.support import saved, serving


@pytest.fixture(scope="package")
def network():
    return call_log(500, DAYS, seed=1)


@pytest.fixture(scope="package")
def log(network):
    return network[0]


@pytest.fixture(scope="package")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("churn")


@pytest.fixture(scope="package")
def trained(network, store):
    """`churn` has every role and profiles. `plain` has users and zoned times, and nothing else."""
    events, users = network
    zoned = events[["user_id"]].assign(time=events.time.dt.tz_localize("Asia/Tokyo"))
    train(zoned, store, "--name", "plain", "--timezone", "Asia/Tokyo")
    return train(events, store, "--users", saved(users, store / "users.csv"))


@pytest.fixture(scope="package")
def api(trained, store):
    with serving(store) as running:
        yield running
