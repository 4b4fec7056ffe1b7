"""Every request passes here: it is given an id, admitted or refused, and recorded.

This is plain ASGI, since a `BaseHTTPMiddleware` costs more than scoring a record.
"""

import re
import time
from random import getrandbits

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.keys import Keys
from app.api.logs import log_failure
from app.api.monitoring import Monitor
from app.api.problems import refusal
from app.settings import Settings

_REQUEST_ID = re.compile(rb"[\w.-]{1,64}")
_PROBES = ("/health", "/ready", "/metrics")


class Gate:
    def __init__(self, app: ASGIApp, settings: Settings, monitor: Monitor) -> None:
        self._app, self._monitor = app, monitor
        self._keys = Keys(settings.keys)
        self._room = settings.max_requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started = time.perf_counter()
        headers = dict(scope["headers"])
        request_id = headers.get(b"x-request-id")
        if request_id is None or not _REQUEST_ID.fullmatch(request_id):
            request_id = b"%016x" % getrandbits(64)
        status = 0

        async def answer(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            await send(message)

        path = scope["path"].removeprefix(scope.get("root_path", ""))
        objection = self._keys.objection(path, (scope.get("client") or [""])[0], headers)
        if objection is None and self._room <= 0 and path not in _PROBES:
            objection = refusal(429, "too many requests are under way; try again shortly")
        self._room -= 1
        try:
            await (objection or self._app)(scope, receive, answer)
        except Exception as error:  # noqa: BLE001
            log_failure(request_id.decode(), error)
            if not status:
                detail = f"the service failed; its log has request {request_id.decode()}"
                await refusal(500, detail)(scope, receive, answer)
        finally:
            self._room += 1
            self._monitor.answered(scope, request_id, status, time.perf_counter() - started)
