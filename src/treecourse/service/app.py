"""The routes."""

import json
from collections.abc import Callable
from importlib.resources import files
from typing import Any, get_type_hints

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from treecourse.errors import suggestion
from treecourse.service import answers, questions
from treecourse.service.access import Access
from treecourse.service.description import describe
from treecourse.service.desk import Desk, Reply
from treecourse.service.guard import Guard
from treecourse.service.refusals import RequestRefused, json_response
from treecourse.service.workers import Workers
from treecourse.tables.json_values import Data, strict

Method = Callable[[Desk, Any], Reply]

ROUTES: dict[Method, type[BaseModel]] = {
    Desk.recourse: answers.PlanAnswer,
    Desk.decision: answers.DecisionAnswer,
    Desk.alternatives: answers.PlansAnswer,
    Desk.what_if: answers.WhatIfAnswer,
    Desk.offers: answers.OffersAnswer,
    Desk.each_alone: answers.AloneAnswer,
    Desk.notice: answers.NoticeAnswer,
    Desk.case: answers.CaseAnswer,
    Desk.applicants: answers.ApplicantsAnswer,
}
_MEDIA = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
# Newer releases of FastAPI would hand requests to any OpenTelemetry agent in the process.
_UNWATCHED: Any = {
    "telemetry": dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)
}
_ERRORS: Any = {
    "4XX": {"model": answers.ErrorAnswer, "description": "The request is refused."},
    503: {"model": answers.ErrorAnswer, "description": "The server is busy, or out of time."},
}


def build_app(desk: Desk, access: Access, workers: Workers) -> FastAPI:
    # FastAPI's own pages would load scripts from another site.
    app = FastAPI(openapi_url=None, responses=_ERRORS, redirect_slashes=False, **_UNWATCHED)
    app.add_middleware(Guard, access=access)
    app.add_exception_handler(RequestValidationError, _invalid)
    app.add_exception_handler(HTTPException, _no_route)
    prints = {f"Treecourse-{key.title()}": one for key, one in desk.fingerprints.items() if one}
    for method, answer in ROUTES.items():
        name, endpoint = method.__name__, _endpoint(method, desk, workers, prints)
        path, about = f"/v1/{name.replace('_', '-')}", method.__doc__
        app.post(path, response_model=answer, operation_id=name, summary=about)(endpoint)

    @app.get("/v1/model", response_model=answers.ModelAnswer, operation_id="model")
    async def model() -> Response:
        """The columns, what can change, the cutoff and the server's defaults."""
        return json_response(strict(desk.about), headers=prints)

    @app.get("/health", response_model=answers.HealthAnswer, operation_id="health")
    async def health() -> Response:
        """The server listens only once it is compiled and warm."""
        load = {"running": workers.running, "waiting": workers.waiting}
        return json_response({"status": "ok"} | load)

    description = describe(app, desk.about, _example(desk.about), access.token is not None)
    _add_file(app, "/openapi.json", json.dumps(description).encode(), "application/json")
    page = [*(files("treecourse.service") / "static").iterdir()]
    for file in [*page, files("treecourse.report") / "templates" / "page.css"]:
        if media := _MEDIA.get(file.name.rpartition(".")[2]):
            path = "/" if file.name == "index.html" else f"/static/{file.name}"
            _add_file(app, path, file.read_bytes(), media)
    return app


def question_of(method: Method) -> type[BaseModel]:
    return get_type_hints(method)["asked"]


def _endpoint(method: Method, desk: Desk, workers: Workers, headers: dict[str, str]) -> Any:
    def respond(asked: Any) -> Response:
        data = desk.reply(method, asked)
        if method is Desk.case and (notes := data.pop("notes")):
            return json_response(data, 200, headers | {"Treecourse-Notes": json.dumps(notes)})
        return json_response(data, 200, headers)

    async def endpoint(asked: Any, request: Request) -> Response:
        return await workers.run(lambda: respond(asked), request.receive)

    endpoint.__annotations__["asked"] = question_of(method)
    return endpoint


def _add_file(app: FastAPI, path: str, content: bytes, media: str) -> None:
    async def send() -> Response:
        return Response(content, media_type=media)

    app.get(path, include_in_schema=False)(send)


def _example(about: Data) -> Data:
    """Made up from each column alone, so that it is nobody's row."""
    given = (one for one in about["columns"] if one["required"])
    return {one["name"]: (one["levels"] or one["range"] or [None])[-1] for one in given}


async def _invalid(request: Request, invalid: Any) -> Response:
    error = invalid.errors()[-1 if "steady" in invalid.errors()[0]["loc"] else 0]
    path = [str(part) for part in error["loc"][1:]]
    path = path[: path.index("steady") + 1] if path[:2] == ["options", "steady"] else path
    fault = error["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if error["type"] == "extra_forbidden":
        known: list[Any] = [
            questions.LimitEntry,
            questions.RecourseOptions,
            *map(question_of, ROUTES),
        ]
        keys = {key for one in known for key in one.model_fields} - {path[-1]}
        fault = f"there is no such key here.{suggestion(path[-1], sorted(keys))}"
    field = ".".join(path)
    message = f"{field[:200]}: {fault}" + "." * (fault[-1] not in ".?")
    return RequestRefused(422, message, field).response()


async def _no_route(request: Request, error: Any) -> Response:
    message = f"{error.detail}. /openapi.json lists the routes."
    response = RequestRefused(error.status_code, message).response()
    response.headers.update(error.headers or {})
    return response
