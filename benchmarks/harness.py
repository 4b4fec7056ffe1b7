"""Runs commands and servers as a user would, and measures them."""

import argparse
import contextlib
import os
import re
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import httpx

COMMAND = str(Path(sys.executable).with_name("propensity"))
KEY = "a-key-for-benchmarks"


class Cost(NamedTuple):
    seconds: float
    megabytes: float


class Running(NamedTuple):
    url: str
    process: subprocess.Popen[bytes]
    seconds_to_ready: float


def arguments(about: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("data", type=Path, help="the folder of public data; see docs/data.md")
    return parser


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def run(*command: object, allowed: Sequence[int] = (0,)) -> Cost:
    """The wall time and peak memory of a whole process, measured from a fresh, small one."""
    wrapper = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "status = subprocess.run(sys.argv[1:], stdout=sys.stderr).returncode;"
        "print(status, time.perf_counter() - start, resource.getrusage(-1).ru_maxrss / 1024)"
    )
    done = subprocess.run(
        [sys.executable, "-c", wrapper, *map(str, command)], capture_output=True, text=True
    )
    status, seconds, megabytes = map(float, done.stdout.split())
    if status not in allowed:
        sys.exit(done.stderr)
    return Cost(seconds, megabytes)


def milliseconds(*calls: Callable[[], object]) -> float:
    """The median of their times."""
    return 1000 * statistics.median(timeit.timeit(call, number=1) for call in calls)


def resident_megabytes(pid: int) -> float:
    return int(re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


@contextlib.contextmanager
def server(
    command: Callable[[int], Sequence[object]],
    ready_path: str,
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    pinned: bool = False,
) -> Iterator[Running]:
    """Start `command(port)` on loopback. `pinned` keeps it on the first core."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    line = [*(["taskset", "-c", "0"] if pinned else []), *map(str, command(port))]
    with tempfile.TemporaryFile() as log, httpx.Client() as client:
        start = time.perf_counter()
        process = subprocess.Popen(
            line,
            env={**os.environ, **(env or {})},
            cwd=cwd,
            stdout=log,
            stderr=log,
            process_group=0,
        )
        try:
            while not _answers(client, url + ready_path):
                if process.poll() is not None or time.perf_counter() - start > 180:
                    log.seek(0)
                    sys.exit(log.read().decode()[-3000:])
                time.sleep(0.02)
            yield Running(url, process, time.perf_counter() - start)
        finally:
            # Some servers' workers leave the group, and only a polite stop reaches those.
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGTERM)
                process.wait(10)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def our_server(
    artifacts: Path, *, pinned: bool = False, **env: str
) -> contextlib.AbstractContextManager[Running]:
    """As in production: with a key, metrics and the access log."""
    return server(
        lambda port: [COMMAND, "serve", "--port", port, "--artifacts", artifacts],
        "/ready",
        env={"PROPENSITY_API_KEYS": KEY, **env},
        pinned=pinned,
    )


def our_client(running: Running) -> httpx.Client:
    return httpx.Client(base_url=running.url, headers={"X-API-Key": KEY}, timeout=600)


def requests_a_second(url: str, bodies: Sequence[bytes], connections: int, seconds: int) -> float:
    """wrk, on the second core, posting the bodies in turn."""
    with scratch() as folder:
        (folder / "bodies").write_bytes(b"\n".join(bodies))
        (folder / "post.lua").write_text(f"""
            local requests, turn = {{}}, 0
            local headers = {{["Content-Type"] = "application/json", ["X-API-Key"] = "{KEY}"}}
            function init()
              for body in io.lines("{folder / "bodies"}") do
                table.insert(requests, wrk.format("POST", nil, headers, body))
              end
            end
            function request() turn = turn % #requests + 1; return requests[turn] end
        """)
        load = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s"]
        report = subprocess.check_output(
            ["taskset", "-c", "1", "wrk", *load, "-s", folder / "post.lua", url], text=True
        )
    if "Non-2xx" in report:
        sys.exit(report)
    return float(re.findall(r"Requests/sec:\s+([\d.]+)", report)[0])


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print("|" + "---|" * len(names))


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _answers(client: httpx.Client, url: str) -> bool:
    try:
        return client.get(url).is_success
    except httpx.TransportError:
        return False
