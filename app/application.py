"""Puts the service together."""

import asyncio
import gc
import multiprocessing
import signal
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from app import catalogue, openapi, pages
from app.answers import refusal
from app.config import ServiceSettings
from app.gate import Gate
from app.logs import logging_without_waiting
from app.monitoring import Monitor
from app.predictions import ScoringRoutes
from app.registry import Registry
from app.tracking import Tracker
from app.workspace import Workspace
from propensity_core.errors import Problem, describe
from propensity_core.memory import keep_level

_SWITCH_SECONDS = 0.0005
"""How long a batch's thread may keep the interpreter while single requests wait."""


def create_app(settings: ServiceSettings) -> FastAPI:
    """The service as an ASGI application, which loads its models when it starts."""
    keep_level()
    registry, monitor = Registry(settings), Monitor(access_log=settings.access_log)
    workspace, tracker = Workspace(settings), Tracker(registry, monitor, settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        sys.setswitchinterval(_SWITCH_SECONDS)
        threading.Thread(target=_stop_with_parent, name="parent", daemon=True).start()
        with logging_without_waiting(monitor.count_dropped), registry.following():
            # Parsing a batch makes many objects, and each collection would walk the libraries too.
            gc.freeze()
            gc.set_threshold(20_000)
            try:
                async with tracker.running():
                    yield
                    # Let the requests that the shutdown cancelled tell their callers so.
                    if cancelled := [task for task in asyncio.all_tasks() if task.cancelling()]:
                        await asyncio.wait(cancelled, timeout=2)
            finally:
                workspace.folder.delete()
                monitor.flush()

    app = FastAPI(
        title="propensity",
        version=version("propensity"),
        summary="Calibrated subscription, repurchase and churn probabilities for raw CRM records.",
        lifespan=lifespan,
        openapi_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={HTTPException: _unrouted, RequestValidationError: _invalid},
    )
    scoring = ScoringRoutes(registry, monitor, workspace, tracker, settings)
    scoring.add_to(app)
    catalogue.add_routes(app, registry, monitor, workspace, tracker)
    tracker.add_routes(app, workspace)
    openapi.add_routes(app, registry)
    pages.add_routes(app, registry)
    app.add_middleware(Gate, settings=settings, monitor=monitor, predict=scoring.predict)
    return app


async def _unrouted(_: Request, error: HTTPException) -> Response:
    hint = "; /docs lists the routes" if error.status_code in (404, 405) else ""
    return refusal(error.status_code, error.detail + hint, headers=error.headers)


async def _invalid(_: Request, error: RequestValidationError) -> Response:
    problems: list[Problem] = [
        {"field": str(found["loc"][-1]), "message": found["msg"]} for found in error.errors()
    ]
    return refusal(422, f"the request is not valid: {describe(problems)}", problems)


def _stop_with_parent() -> None:
    """A worker whose supervisor was killed would otherwise hold the port for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        signal.raise_signal(signal.SIGTERM)
