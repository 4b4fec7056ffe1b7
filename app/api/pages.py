"""The pages for people. They load nothing from outside the service."""

from importlib.resources import files
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from app.api.registry import Registry

_STATIC = Path(__file__).with_name("static")
_OWN_CONTENT_ONLY = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; "
    "style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
}


def add_routes(app: FastAPI, registry: Registry) -> None:  # noqa: ARG001
    @app.get("/docs", include_in_schema=False)
    async def docs() -> FileResponse:
        return FileResponse(_STATIC / "docs.html", headers=_OWN_CONTENT_ONLY)

    app.mount("/static", StaticFiles(directory=_STATIC))
    app.mount("/swagger", StaticFiles(directory=str(files("fastapi_offline") / "static")))
