"""How to start each peer, and how to speak to it."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from benchmarks.harness import Running, free_port, server

_HERE = Path(__file__).parent
_RELEASES = {"mlflow": "3.19", "mlserver": "1.7", "bentoml": "1.4"}


class Peer(NamedTuple):
    name: str
    start: Callable[[], AbstractContextManager[Running]]
    path: str
    request: Callable[[pd.DataFrame], object]
    probabilities: Callable[[Any], list[float]]


def as_records(rows: pd.DataFrame) -> dict[str, object]:
    return {"records": rows.to_dict("records")}


def peers(folder: Path, environments: Path) -> list[Peer]:
    """`folder` holds the pipeline. Missing environments are installed with uv."""
    bins = {name: _environment(environments / name, name) for name in _RELEASES}
    quiet = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "BENTOML_DO_NOT_TRACK": "true",
        "DO_NOT_TRACK": "1",
    }

    def starter(
        command: Callable[[int], Sequence[object]], ready: str, **more: str
    ) -> Callable[[], AbstractContextManager[Running]]:
        env = quiet | {"PYTHONPATH": str(_HERE), "OMP_NUM_THREADS": "1"} | more
        return lambda: server(command, ready, env=env, cwd=folder, pinned=True)

    def fastapi(module: str) -> Callable[[], AbstractContextManager[Running]]:
        uvicorn = [sys.executable, "-m", "uvicorn", f"{module}:app", "--no-access-log"]
        return starter(lambda port: [*uvicorn, "--port", port], "/docs")

    def mlserver(port: int) -> list[object]:
        ports = {"http_port": port, "grpc_port": free_port(), "metrics_port": free_port()}
        settings = ports | {"host": "127.0.0.1", "parallel_workers": 0, "debug": False}
        model = {"name": "bank", "implementation": "mlserver_runtime.Bank"}
        (folder / "settings.json").write_text(json.dumps(settings))
        (folder / "model-settings.json").write_text(json.dumps(model))
        return [bins["mlserver"] / "mlserver", "start", "."]

    def mlflow(port: int) -> list[object]:
        save = [bins["mlflow"] / "python", _HERE / "mlflow_model.py"]
        subprocess.run(save, cwd=folder, env=os.environ | quiet, check=True, capture_output=True)
        options = ["-m", "mlflow-model", "--env-manager", "local", "--workers", 1, "--port", port]
        return [bins["mlflow"] / "mlflow", "models", "serve", *options]

    def bentoml(port: int) -> list[object]:
        return [bins["bentoml"] / "bentoml", "serve", "bento:Bank", "--host=127.0.0.1", "-p", port]

    return [
        Peer(
            "MLflow 3.19",
            starter(mlflow, "/ping", PATH=f"{bins['mlflow']}:{os.environ['PATH']}"),
            "/invocations",
            lambda rows: {"dataframe_split": rows.to_dict("split", index=False)},
            lambda answer: [pair[1] for pair in answer["predictions"]],
        ),
        Peer(
            "MLServer 1.7",
            starter(mlserver, "/v2/models/bank/ready"),
            "/v2/models/bank/infer",
            _as_tensors,
            lambda answer: answer["outputs"][0]["data"],
        ),
        Peer(
            "BentoML 1.4",
            starter(bentoml, "/readyz", BENTOML_HOME=str(folder / "bentoml")),
            "/score",
            as_records,
            list,
        ),
        Peer("FastAPI, pandas, scikit-learn", fastapi("plain_fastapi"), "/score", as_records, list),
        Peer("FastAPI, NumPy, LightGBM", fastapi("tuned_fastapi"), "/score", as_records, list),
    ]


def _as_tensors(rows: pd.DataFrame) -> dict[str, object]:
    text = {"datatype": "BYTES", "parameters": {"content_type": "str"}}
    numbers = rows.select_dtypes("number")
    inputs = [
        {"name": name, "shape": [len(rows), 1], "data": rows[name].tolist()}
        | ({"datatype": "FP64"} if name in numbers else text)
        for name in rows
    ]
    return {"inputs": inputs}


def _environment(folder: Path, name: str) -> Path:
    if not folder.exists():
        same = [f"{library}=={version(library)}" for library in ("lightgbm", "scikit-learn")]
        wanted = [f"{name}=={_RELEASES[name]}.*", "pandas", *same]
        subprocess.run(["uv", "venv", "--python", sys.executable, folder], check=True)
        subprocess.run(["uv", "pip", "install", "--python", folder, *wanted], check=True)
    return folder.resolve() / "bin"
