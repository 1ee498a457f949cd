"""The application: the routes, the probes and the web page."""

import functools
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from msgspec import json
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, PlainTextResponse

from placelog.api import openapi, routes
from placelog.api.backend import Backend, Shared
from placelog.api.errors import problem_response
from placelog.api.guard import Guard

_WEB = Path(__file__).parent.parent / "web"
_MEDIA_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".mjs": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
    ".png": "image/png",
    ".ico": "image/x-icon",
    ".woff2": "font/woff2",
}


def create_app(backend: Backend | None) -> FastAPI:
    """With no backend, it is only good for describing itself."""
    app = FastAPI(openapi_url=None, redirect_slashes=False, generate_unique_id_function=lambda route: route.name)
    app.state.backend = backend
    app.include_router(routes.router)
    app.add_middleware(Guard, is_open=backend is not None and backend.reviewer is None)
    described = functools.cache(lambda: json.encode(openapi.document(app)))

    @app.get("/healthz", responses=openapi.text("text/plain"), response_class=Response, openapi_extra={"security": []})
    async def healthz() -> Response:
        """The server is running."""
        return PlainTextResponse("ok\n")

    @app.get("/readyz", responses=openapi.text("text/plain"), response_class=Response, openapi_extra={"security": []})
    async def readyz(backend: Shared) -> Response:
        """The ledger can be read."""
        await (await backend.source.ledger()).head()
        return PlainTextResponse("ok\n")

    @app.get("/openapi.json", include_in_schema=False)
    def describe() -> Response:
        return Response(described(), media_type="application/json")

    for file in _WEB.rglob("*"):
        if file.suffix in _MEDIA_TYPES:
            path = "/" + file.relative_to(_WEB).as_posix()
            for served_at in (path, "/") if path == "/index.html" else (path,):
                app.add_route(served_at, functools.partial(_static, file), include_in_schema=False)

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        cause = "there is no such parameter" if first["type"] == "extra_forbidden" else first["msg"]
        return problem_response(400, f"{str(first['loc'][1])[:80]}: {cause[:1].lower()}{cause[1:]}")

    @app.exception_handler(HTTPException)
    async def no_route(request: Request, error: HTTPException) -> Response:
        response = problem_response(error.status_code, f"no route takes this {request.method}; see /openapi.json")
        response.headers.update(error.headers or {})
        return response

    return app


async def _static(file: Path, _: Request) -> Response:
    return FileResponse(file, media_type=_MEDIA_TYPES[file.suffix])
