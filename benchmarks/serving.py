"""Requests a second beside other model servers: one worker on one core, wrk on the other."""

import json
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

from benchmarks import harness
from benchmarks.peers.launch import Peer, as_records, peers
from benchmarks.reference import bank_records, fit_pipeline, store_as_artifact
from benchmarks.tables import TABLES

_BATCH = 1000


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--peers", type=Path, default=Path(".peers"), help="their environments")
    parser.add_argument("--seconds", type=int, default=8, help="for each measurement")
    chosen = parser.parse_args()
    rows = bank_records(chosen.data)[0].sample(5 * _BATCH, random_state=0)
    singles = [rows[row : row + 1] for row in range(200)]
    batches = [rows[start : start + _BATCH] for start in range(0, len(rows), _BATCH)]

    def rates(
        one: str, one_bodies: list[object], many: str, many_bodies: list[object]
    ) -> list[str]:
        found = []
        for url, bodies, connections in ((one, one_bodies, 16), (many, many_bodies, 2)):
            encoded = [json.dumps(body).encode() for body in bodies]
            harness.requests_a_second(url, encoded, connections, 1)
            found.append(harness.requests_a_second(url, encoded, connections, chosen.seconds))
        return [f"{found[0]:,.0f}", f"{found[1] * _BATCH:,.0f}"]

    with harness.scratch() as folder:
        pipeline = fit_pipeline(chosen.data, folder)
        expected = pipeline.predict_proba(batches[0])[:, 1]
        artifacts = folder / "artifacts"
        store_as_artifact(pipeline, chosen.data, artifacts, "same")
        file = chosen.data / TABLES["uci"].file
        harness.run(harness.COMMAND, "train", "bank", file, "--artifacts", artifacts)

        harness.print_header("Server", "One record, requests/s", "Batches of 1,000, rows/s")
        for peer in peers(folder, chosen.peers):
            with peer.start() as running:
                url = running.url + peer.path
                _check_same(peer, url, batches[0], expected)
                one, many = (list(map(peer.request, each)) for each in (singles, batches))
                harness.print_row(peer.name, *rates(url, one, url, many))

        with harness.our_server(artifacts, pinned=True) as running:
            with harness.our_client(running) as client:
                results = client.post("/batch/same", json=as_records(batches[0])).json()["results"]
            np.testing.assert_allclose([r["probability"] for r in results], expected, atol=1e-6)
            one = [single.to_dict("records")[0] for single in singles]
            many = list(map(as_records, batches))
            for name, label in (("same", "the same model"), ("bank", "its default model")):
                urls = f"{running.url}/predict/{name}", f"{running.url}/batch/{name}"
                harness.print_row(f"propensity, {label}", *rates(urls[0], one, urls[1], many))
            memory = harness.resident_megabytes(running.process.pid)
            print(f"\nReady in {running.seconds_to_ready:.1f} s; {memory:.0f} MB after the load.")


def _check_same(peer: Peer, url: str, rows: pd.DataFrame, expected: np.ndarray) -> None:
    answer = httpx.post(url, json=peer.request(rows), timeout=60).raise_for_status().json()
    np.testing.assert_allclose(peer.probabilities(answer), expected, atol=1e-6)


if __name__ == "__main__":
    main()
