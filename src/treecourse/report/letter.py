"""A letter in plain words, from our template or the user's own."""

import traceback
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, UndefinedError
from jinja2.exceptions import SecurityError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from treecourse.errors import DataError
from treecourse.files import FilePath, read_text
from treecourse.printing import printable

MAX_CHARACTERS = 1_000_000


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        sizes = [len(one) if hasattr(one, "__len__") else abs(one) for one in (left, right)]
        repeats = hasattr(left, "__len__") or hasattr(right, "__len__")
        if operator == "**" or (repeats and sizes[0] * sizes[1] > MAX_CHARACTERS):
            raise SecurityError(f"{operator} could make something too large for a letter")
        return super().call_binop(context, operator, left, right)


def default_template() -> str:
    return files("treecourse.report").joinpath("templates", "letter.txt").read_text("utf-8")


def letter(facts: Mapping[str, Any], template: FilePath | None) -> str:
    """`facts` are plain text, numbers, lists and dictionaries: all that a template can reach."""
    source = default_template() if template is None else read_text(template)
    sandbox = _Sandbox(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    sandbox.globals.clear()
    parts, length = [], 0
    try:
        for part in sandbox.from_string(source).generate(facts):
            parts.append(part)
            if (length := length + len(part)) > MAX_CHARACTERS:
                raise SecurityError(f"it gives more than {MAX_CHARACTERS:,} characters")
    except Exception as error:  # a template can raise whatever its expressions do
        raise DataError(f"In {template}{_line(error)}: {_cause(error, facts)}") from None
    return printable("".join(parts).strip("\n")) + "\n"


def _line(error: Exception) -> str:
    if isinstance(error, TemplateSyntaxError):
        return f", line {error.lineno}"
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == "<template>"]
    return f", line {lines[-1]}" if lines else ""


def _cause(error: Exception, facts: Mapping[str, Any]) -> str:
    text = str(getattr(error, "message", None) or error).rstrip(".")[:300]
    if isinstance(error, UndefinedError):
        return f"{text}. A letter can use: {', '.join(facts)}."
    if isinstance(error, SecurityError):
        return f"that is not allowed in a template: {text}."
    if isinstance(error, RecursionError):
        return "the template is nested too deeply."
    return "a template cannot include other files." if "no loader" in text else f"{text}."
