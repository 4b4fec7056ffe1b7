import socket

import pytest

from tests.support import serving

OPEN = ["/", "/health", "/ready", "/docs", "/static/docs.js"]
CLOSED = ["/models", "/models/bank", "/models/bank/report", "/metrics", "/openapi.json"]


@pytest.fixture(scope="module")
def keyed(artifacts):
    with serving(artifacts, api_keys="first-secret, second-secret") as server:
        yield server


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"X-API-Key": "first-secret"}, 200),
        ({"Authorization": "Bearer second-secret", "X-Forwarded-For": "192.0.2.7"}, 200),
        ({}, 401),
        ({"X-API-Key": "first-secre"}, 401),
        ({"Authorization": "Basic first-secret"}, 401),
    ],
)
def test_a_key_is_needed_once_one_is_set(keyed, bank_record, headers, status):
    assert keyed.post("/predict/bank", json=bank_record, headers=headers).status_code == status


def test_only_probes_and_pages_stay_open(keyed):
    assert {keyed.get(path).status_code for path in OPEN} == {200}
    assert {keyed.get(path).status_code for path in CLOSED} == {401}


def test_a_key_is_checked_before_the_body_is_read(keyed):
    with socket.create_connection(("127.0.0.1", keyed.base_url.port), timeout=10) as connection:
        connection.sendall(b"POST /batch/bank HTTP/1.1\r\nHost: x\r\nContent-Length: 999\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 401")


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "scores.example.com"},
        {"Host": "localhost.example.com"},
        {"Origin": "https://example.com"},
        {"X-Forwarded-For": "127.0.0.1"},
        {"Forwarded": "for=192.0.2.7"},
    ],
)
def test_without_a_key_only_direct_local_callers_are_answered(server, headers):
    assert server.get("/models", headers={"Host": "localhost:8000"}).is_success
    refused = server.get("/models", headers=headers)
    assert refused.status_code == 403
    assert "PROPENSITY_API_KEYS" in refused.json()["detail"]
    assert server.get("/ready", headers=headers).is_success
