"""Our digit parser, hash table and JSON scanner, beside what libraries offer, on synthetic input.

Times are CPU seconds, the least of five runs.
"""

import io
import json
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
from pydantic_core import from_json

from benchmarks import harness
from examples.synthetic import subscribers
from propensity_core.errors import LimitError
from propensity_core.events.keys import encode
from propensity_core.settings import Settings
from propensity_core.sources.digits import whole_numbers
from propensity_core.sources.documents import Expected, split_batch

_LOG_ROWS = 100_000
_BLOCKS = 100
_RECORDS = 200_000
_KEYS = 2_000_000


def _seconds(job: Callable[[], object], times: int = 1) -> float:
    def once() -> float:
        start = time.process_time()
        for _ in range(times):
            job()
        return time.process_time() - start

    return min(once() for _ in range(5))


def digits() -> None:
    rng = np.random.default_rng(0)
    sizes = {"user": 424_170, "item": 1_113_166, "category": 1671, "merchant": 4995, "action": 4}
    log = pl.DataFrame({name: rng.integers(size, size=_LOG_ROWS) for name, size in sizes.items()})
    block, names = log.write_csv(include_header=False), log.columns

    def arrow(kind: pa.DataType) -> pl.DataFrame:
        reading = pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 23)
        types = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, kind))
        return pl.DataFrame(pyarrow.csv.read_csv(io.BytesIO(block.encode()), reading, None, types))

    def arrow_text() -> pl.DataFrame:
        text = arrow(pa.string())
        text.select(pl.all().str.starts_with("0").any())
        return text.cast(pl.Int64)

    parsers = {
        "ours": lambda: whole_numbers(block, names, ",", ()),
        "Arrow, as text that tells 007 from 7": arrow_text,
        "Arrow, as numbers": lambda: arrow(pa.int64()),
        "Polars, as numbers": lambda: pl.read_csv(
            block.encode(), has_header=False, schema=log.schema
        ),
    }
    harness.print_header(f"A log of {_LOG_ROWS * _BLOCKS:,} rows of whole numbers", "Seconds")
    for label, parse in parsers.items():
        assert log.equals(parse())
        harness.print_row(label, f"{_seconds(parse, _BLOCKS):.2f}")


def hash_table() -> None:
    keys = np.random.default_rng(0).zipf(1.1, _KEYS) % 1_000_000
    coders = {
        "ours": lambda: encode(keys),
        "Arrow": lambda: pa.array(keys).dictionary_encode(),
        "NumPy": lambda: np.unique(keys, return_inverse=True),
    }
    harness.print_header(f"Numbering {_KEYS:,} ids", "Seconds")
    for label, number in coders.items():
        harness.print_row(label, f"{_seconds(number):.3f}")


def _scanned(body: bytes) -> None:
    for _ in split_batch(body, Settings()).chunks(Expected()):
        pass


def _raw(body: bytes) -> None:
    """The nearest that a library comes: it holds each record's text, and limits no nesting."""
    records = msgspec.json.decode(body, type=list[msgspec.Raw])
    for start in range(0, len(records) if len(records) <= _RECORDS else 0, 2048):
        msgspec.json.decode(b"[%b]" % b",".join(records[start : start + 2048]))


READERS = {"ours": _scanned, "msgspec, in chunks": _raw, "pydantic, at once": from_json}


def scanner() -> None:
    records = subscribers(2000).to_dict("records") * (_RECORDS // 2000)
    bodies = {
        f"{_RECORDS:,} records": json.dumps(records).encode(),
        "Too many records: 20 million {}": b"[" + b"{}," * 20_000_000 + b"{}]",
    }
    harness.print_header("A JSON batch", "Reader", "Seconds", "Peak MB")
    with harness.scratch() as folder:
        for label, body in bodies.items():
            (folder / "body").write_bytes(body)
            for reader in READERS:
                script = [sys.executable, "-m", "benchmarks.parsers", reader, folder / "body"]
                cost = harness.run(*script)
                seconds = (folder / "body.seconds").read_text()
                harness.print_row(label, reader, seconds, f"{cost.megabytes:,.0f}")


def _read_json(reader: str, path: str) -> None:
    body = Path(path).read_bytes()

    def read() -> None:
        with suppress(LimitError):
            READERS[reader](body)

    Path(f"{path}.seconds").write_text(f"{_seconds(read):.3f}")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        _read_json(*sys.argv[1:])
    else:
        digits()
        hash_table()
        scanner()
