import gzip
import json
import socket
from contextlib import ExitStack

import pytest

from tests.support import serving, wait_until

JSON = {"Content-Type": "application/json"}
MEGABYTE = 1 << 20


@pytest.fixture(scope="module")
def strict(artifacts):
    sizes = dict.fromkeys(["max_record_mb", "max_json_mb", "max_file_mb", "max_unpacked_mb"], 1)
    counts = {"max_rows": 5, "max_nesting": 6, "max_batches": 2, "max_requests": 4}
    with serving(artifacts, **sizes, **counts) as server:
        yield server


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize(
    ("path", "headers", "setting"),
    [
        ("/predict/bank", JSON, "MAX_RECORD_MB"),
        ("/batch/bank", JSON, "MAX_JSON_MB"),
        ("/batch/bank", {"Content-Type": "text/csv"}, "MAX_FILE_MB"),
    ],
)
def test_a_large_body_is_refused(strict, path, headers, setting, declared):
    body = b" " * (MEGABYTE + 1)
    answer = strict.post(path, content=body if declared else iter([body]), headers=headers)
    assert answer.status_code == 413
    assert setting in answer.json()["detail"]


def test_rows_are_counted(strict, bank_record):
    assert strict.post("/batch/bank", json={"records": [bank_record] * 5}).is_success
    for count in (6, 5000):
        assert strict.post("/batch/bank", json={"records": [{}] * count}).status_code == 413


def test_nesting_is_limited(strict, bank_record):
    assert strict.post("/predict/bank", json=bank_record | {"x": [[[[["[[[["]]]]]}).is_success
    for path in ("/predict/bank", "/batch/bank"):
        answer = strict.post(path, content=b"[" * 100_000, headers=JSON)
        assert answer.status_code == 422
        assert "MAX_NESTING" in answer.json()["detail"]


def test_a_small_archive_of_a_huge_file_is_refused(strict):
    answer = strict.post("/batch/bank", content=gzip.compress(b"a,b\n" * MEGABYTE))
    assert answer.status_code == 413
    assert "MAX_UNPACKED_MB" in answer.json()["detail"]


def begin_request(server, path, length=1000):
    connection = socket.create_connection(("127.0.0.1", server.base_url.port), timeout=10)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"
    connection.sendall(head.encode())
    return connection


@pytest.mark.parametrize(("path", "room"), [("/batch/bank", 2), ("/predict/bank", 4)])
def test_overload_gets_429_and_then_passes(strict, bank_record, path, room):
    def answer():
        return strict.post(path, json=[bank_record] if "batch" in path else bank_record)

    with ExitStack() as stack:
        for _ in range(room):
            assert answer().is_success
            stack.enter_context(begin_request(strict, path))
            strict.get("/health")
        assert answer().status_code == 429
        assert answer().headers["Retry-After"] == "1"
        assert strict.get("/health").is_success
    wait_until(lambda: answer().is_success)


def test_an_upload_cut_short_is_not_scored(strict, bank_record):
    def rows_counted():
        return [line for line in strict.get("/metrics").text.splitlines() if "rows_total" in line]

    before, refusals = rows_counted(), strict.log().count('"status":400')
    with begin_request(strict, "/batch/bank", 100_000) as connection:
        connection.sendall((json.dumps(bank_record) + "\n").encode() * 3)
    wait_until(lambda: strict.log().count('"status":400') > refusals)
    assert rows_counted() == before
