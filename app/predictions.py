"""The scoring routes. Their schemas depend on the live models, so `openapi` describes them."""

import asyncio
import io
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import BinaryIO, cast

from anyio import to_thread
from fastapi import FastAPI, Request, Response
from msgspec.json import encode as to_json
from starlette.types import Receive, Scope, Send

from app.answers import JSON, StalledError
from app.config import ServiceSettings
from app.monitoring import Monitor
from app.registry import Registry
from app.requests import (
    MEDIA_TYPES,
    FileOptions,
    RecordOptions,
    accepted_format,
    is_json,
    media_type,
    parse_form,
    read_options,
)
from app.tracking import Tracker
from app.workspace import Workspace
from propensity_core.errors import InputError, describe
from propensity_core.model.predictor import Predictor
from propensity_core.model.scores import Result, Summary
from propensity_core.schema.rows import Rows
from propensity_core.scoring.batch import BatchJob, Progress
from propensity_core.scoring.options import Format
from propensity_core.settings import MEGABYTE
from propensity_core.sources.documents import parse_record, split_batch
from propensity_core.sources.reader import Source
from propensity_core.sources.table import Table

_SMALL_BODY = 1 << 16
"""Handing less work than this to a thread would cost more than doing it."""
_BLOCK_BYTES = MEGABYTE // 4
_JSON_HEADER = (b"content-type", JSON.encode())


class ScoringRoutes:
    """Scores single records, JSON batches and files."""

    def __init__(
        self,
        registry: Registry,
        monitor: Monitor,
        workspace: Workspace,
        tracker: Tracker,
        settings: ServiceSettings,
    ) -> None:
        self._registry, self._monitor, self._settings = registry, monitor, settings
        self._workspace, self._bodies, self._tracker = workspace, workspace.bodies, tracker

    def add_to(self, app: FastAPI) -> None:
        """Add plain routes, since FastAPI's injection of parameters costs as much as a score."""
        # The gate hands a POST to `predict` itself. This route gives other methods their 405.
        app.add_route("/predict/{model}", lambda _: Response(), ["POST"], include_in_schema=False)
        app.add_route("/batch", self.batch, ["POST"], include_in_schema=False)
        app.add_route("/batch/{model}", self.batch, ["POST"], include_in_schema=False)
        app.add_route("/batch/{model}/file", self.score_file, ["POST"], include_in_schema=False)

    async def predict(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Score one record. This is plain ASGI, as every microsecond of it shows."""
        model = scope["model"] = self._registry.model(scope["path_params"]["model"])
        options = read_options(RecordOptions, scope)
        body = await self._bodies.read(scope, receive, "max_record_mb")
        try:
            if len(body) < _SMALL_BODY and self._registry.warm.is_set():
                result, rows = self._score_one(model, scope, body, options)
            else:
                work = partial(self._score_one, model, scope, body, options)
                result, rows = await to_thread.run_sync(work)
        finally:
            self._bodies.release(body)
        errors = result.get("errors", ())
        self._monitor.scored_one(model, result.get("probability"), errors)
        if errors:
            raise InputError(f"the record was not scored: {describe(errors[:5])}", errors)
        del result["row"]
        result["model_version"] = model.version
        answer = to_json(result)
        if self._tracker.is_on and options.remember:
            await self._tracker.store(model, result, rows, options)
        headers = [(b"content-length", b"%d" % len(answer)), _JSON_HEADER]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": answer})

    async def score_file(self, request: Request) -> Response:
        """Score a batch, and answer with a file whatever the Accept header says."""
        return await self.batch(request, wants_file=True)

    async def batch(self, request: Request, *, wants_file: bool = False) -> Response:
        """Score many records, or a file."""
        scope = request.scope
        options = read_options(FileOptions, scope)
        wants_file |= options.submission
        kind = options.format or ("csv" if wants_file else accepted_format(scope) or "json")
        is_records = is_json(scope) or "model" not in request.path_params
        score = self._score_records if is_records else self._score_upload
        with self._workspace.place(), ExitStack() as stack:
            # The whole answer is made first. Its length is then declared, so a cut shows.
            spool = stack.enter_context(tempfile.SpooledTemporaryFile(4 * MEGABYTE))
            stream = cast("BinaryIO", spool)
            summary = await score(request, options, kind, stream)
            stack.pop_all()
        model = scope["model"]
        self._monitor.scored_batch(model, summary)
        headers = {
            "Content-Length": str(stream.seek(0, io.SEEK_END)),
            "X-Model-Version": model.version,
            "X-Rows-Scored": str(summary.scored),
            "X-Rows-Failed": str(summary.failed),
        }
        if kind != "json":
            headers["Content-Disposition"] = f'attachment; filename="{model.name}-scores.{kind}"'
        return _Download(stream, headers, MEDIA_TYPES[kind], self._settings.stall_seconds)

    def _score_one(
        self, model: Predictor, scope: Scope, body: bytes, options: RecordOptions
    ) -> tuple[Result, Rows]:
        # curl labels JSON as a form unless told otherwise.
        is_form = not body[:64].lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"["))
        if is_form and media_type(scope) == "application/x-www-form-urlencoded":
            record = parse_form(body)
        else:
            record = parse_record(body, self._settings, model.expected)
        scores = model.score_record(record, options)
        return scores.results([0])[0], scores.rows

    async def _score_records(
        self, request: Request, options: FileOptions, kind: Format, stream: BinaryIO
    ) -> Summary:
        def work(progress: Progress) -> Summary:
            records = split_batch(body, self._settings)
            name = request.path_params.get("model", records.envelope.get("model"))
            if not isinstance(name, str):
                message = 'name the model, as in {"model": "bank", "records": [...]}'
                raise InputError(message, [{"field": "model", "message": "is required"}])
            model = request.scope["model"] = self._registry.model(name)
            with self._job(model, options, kind, progress) as job:
                return job.write_records(records, stream, progress)

        body = await self._bodies.read(request.scope, request.receive, "max_json_mb")
        try:
            with self._workspace.folder.in_use(needed=False):
                return await self._workspace.run(work, len(body), request.receive)
        finally:
            self._bodies.release(body)

    async def _score_upload(
        self, request: Request, options: FileOptions, kind: Format, stream: BinaryIO
    ) -> Summary:
        def work(table: Table, related: dict[str, Source], progress: Progress) -> Summary:
            joined = model.with_related(related, options.rules)
            with self._job(joined, options, kind, progress) as job:
                return job.write_table(table, stream, progress)

        model = request.scope["model"] = self._registry.model(request.path_params["model"])
        return await self._workspace.run_upload(
            request, work, options.encoding, options.sheet, len(model.schema.related)
        )

    @contextmanager
    def _job(
        self, model: Predictor, options: FileOptions, kind: Format, progress: Progress
    ) -> Iterator[BatchJob]:
        with self._tracker.recording(model, options) as record:
            yield BatchJob(model, options, kind, checkpoint=partial(progress, 0), record=record)


class _Download(Response):
    """Sends a stream and closes it, giving up on a client that stops reading."""

    def __init__(
        self, stream: BinaryIO, headers: dict[str, str], media_type: str, patience: float
    ) -> None:
        super().__init__(None, 200, headers, media_type)
        self._stream, self._patience = stream, patience

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:  # noqa: ARG002
        with self._stream as stream:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            stream.seek(0)
            more = True
            while more:
                block = stream.read(_BLOCK_BYTES)
                more = len(block) == _BLOCK_BYTES
                try:
                    async with asyncio.timeout(self._patience):
                        await send({"type": "http.response.body", "body": block, "more_body": more})
                except TimeoutError:
                    raise StalledError("the client stopped reading its answer") from None
