"""The OpenAPI description, with the model's own columns wherever a request names features."""

from typing import Any, get_args

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from treecourse.actions.spec import Direction
from treecourse.advice.limiting import TIME
from treecourse.printing import release
from treecourse.tables.json_values import Data

_SCHEMAS = "#/components/schemas/"


def describe(app: FastAPI, about: Data, example: Data, needs_token: bool) -> dict[str, Any]:
    summary = f"Exact recourse for {about['description']}."
    whole = get_openapi(title="treecourse", version=release(), summary=summary, routes=app.routes)
    schemas, columns = whole["components"]["schemas"], about["columns"]
    for schema in schemas.values():
        own = schema.get("properties", {})
        if schema["title"].endswith("Question") and "applicant" in own:
            own["applicant"] = {"$ref": f"{_SCHEMAS}Applicant"}
            own["changes"] = {"$ref": f"{_SCHEMAS}Changes"}
        elif schema["title"].endswith("Options"):
            own["limits"] = {"anyOf": [{"$ref": f"{_SCHEMAS}Limits"}, {"type": "null"}]}
            for name in own.keys() & about["options"].keys():
                own[name]["default"] = about["options"][name]
            if "time_limit" in own:
                own["time_limit"]["maximum"] = about["options"]["time_limit"]
    entry = {"anyOf": [{"enum": list(get_args(Direction))}, {"$ref": f"{_SCHEMAS}LimitEntry"}]}
    schemas["Applicant"] = {
        "type": "object",
        "description": "Derived features that are left out are worked out. Other keys are ignored.",
        "properties": {one["name"]: _cell(one) for one in columns},
        "required": [one["name"] for one in columns if one["required"]],
        "examples": [example],
    }
    schemas["Changes"] = _only({one["name"]: _cell(one) for one in columns if not one["formula"]})
    schemas["Limits"] = _only(dict.fromkeys([*(one["name"] for one in columns), TIME], entry))
    if needs_token:
        whole["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        whole["security"], whole["paths"]["/health"]["get"]["security"] = [{"token": []}], []
    return whole


def is_yes_or_no(column: Data) -> bool:
    return set(column["levels"] or column["range"] or ()) <= {0, 1}


def _only(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _cell(column: Data) -> dict[str, Any]:
    missing, truths = column["allows_missing"], is_yes_or_no(column)
    if column["levels"] is None:
        kind: dict[str, Any] = {"type": ["number", *["boolean"] * truths, *["null"] * missing]}
    else:
        levels = [0, 1, False, True] if truths else column["levels"]
        kind = {"enum": [*levels, *[None] * missing]}
    facts = [
        column["unit"] and f"In {column['unit']}.",
        column["formula"] and f"Follows from {column['formula']}.",
        column["special"] and f"Special codes: {', '.join(map(str, column['special']))}.",
    ]
    return kind | {"title": column["label"], "description": " ".join(filter(None, facts))}
