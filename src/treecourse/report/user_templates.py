"""The templates that users can replace, for letters and notices. All run in a sandbox."""

import os
import textwrap
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, UndefinedError
from jinja2.exceptions import SecurityError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from treecourse.errors import DataError, OptionError
from treecourse.files import FilePath, read_text
from treecourse.printing import printable

MAX_CHARACTERS = 1_000_000
_WIDTH = 78


class TemplateFault(DataError):
    """It may show for one applicant only, as when a field is empty."""


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        sizes = [len(one) if hasattr(one, "__len__") else abs(one) for one in (left, right)]
        repeats = hasattr(left, "__len__") or hasattr(right, "__len__")
        if operator == "**" or (repeats and sizes[0] * sizes[1] > MAX_CHARACTERS):
            raise SecurityError(f"{operator} could make something too large for a letter")
        return super().call_binop(context, operator, left, right)

    def getattr(self, obj: Any, attribute: str) -> Any:
        """Jinja tries a key only after the attribute has failed, which is slow."""
        if type(obj) is dict and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


@dataclass(frozen=True)
class UserTemplate:
    """`kind` is "letter" or "notice". `finalize` sees each value that the template prints."""

    kind: str
    name: str
    source: str
    is_html: bool = False
    finalize: Callable[[Any], Any] | None = None

    def compiled(self) -> Template:
        with self._faults({}):
            return _compile(self.source, self.is_html, self.finalize)

    def render(self, facts: Mapping[str, Any]) -> str:
        """`facts` are plain text, numbers, lists and dictionaries: all that it can reach."""
        template, parts, length = self.compiled(), [], 0
        with self._faults(facts):
            for part in template.generate(facts):
                parts.append(part)
                if (length := length + len(part)) > MAX_CHARACTERS:
                    raise SecurityError(f"it gives more than {MAX_CHARACTERS:,} characters")
        return printable("".join(parts).strip("\n")) + "\n"

    @contextmanager
    def _faults(self, facts: Mapping[str, Any]) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a template can raise whatever its expressions do
            cause = _cause(error, f"A {self.kind} can use: {', '.join(facts)}.")
            raise TemplateFault(f"In {self.name}{_line(error)}: {cause}") from None


def load_template(kind: str, path: FilePath | None, built_in: str) -> UserTemplate:
    if path is None:
        return UserTemplate(kind, built_in, built_in_source(built_in))
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"template is the path of a file, not {path!r:.40}.")
    return UserTemplate(kind, str(path), read_text(path))


@cache
def built_in_source(name: str) -> str:
    return files("treecourse.report").joinpath("templates", name).read_text("utf-8")


@lru_cache(1024)  # most lines are the same for everyone
def wrapped(line: str, first: str = "") -> str:
    """`first` starts the first line, and as many spaces the others."""
    if len(first) + len(line) <= _WIDTH:
        return first + line
    return textwrap.fill(
        line,
        _WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_long_words=False,
        break_on_hyphens=False,
    )


@lru_cache(32)
def _compile(source: str, is_html: bool, finalize: Callable[[Any], Any] | None) -> Template:
    sandbox = _Sandbox(
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        autoescape=is_html,
        finalize=finalize,
    )
    sandbox.globals.clear()
    sandbox.filters["wrap"] = wrapped
    return sandbox.from_string(source)


def _line(error: Exception) -> str:
    if isinstance(error, TemplateSyntaxError):
        return f", line {error.lineno}"
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == "<template>"]
    return f", line {lines[-1]}" if lines else ""


def _cause(error: Exception, names: str) -> str:
    text = str(getattr(error, "message", None) or error).rstrip(".")[:300]
    if isinstance(error, UndefinedError):
        return f"{text}. {names}"
    if isinstance(error, SecurityError):
        return f"that is not allowed in a template: {text}."
    if isinstance(error, RecursionError):
        return "the template is nested too deeply."
    return "a template cannot include other files." if "no loader" in text else f"{text}."
