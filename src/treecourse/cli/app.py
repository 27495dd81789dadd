"""The `treecourse` command."""

import gc
import importlib
import io
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from treecourse.cli.options import ModelFlags, NoSettings, Reading, SettingsPath
from treecourse.cli.settings import completed
from treecourse.cli.terminal import ExitStatus, say
from treecourse.errors import TreecourseError, TreecourseWarning
from treecourse.printing import release, remark

COMMANDS = (
    "demo",
    "init",
    "explain",
    "verify",
    "audit",
    "judge",
    "report",
    "what-if",
    "notice",
    "serve",
    "train",
    "retrain",
)

_WRITE_SETTINGS = ("demo", "init")
_SETTINGS_FLAGS = {
    name: Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=kind)
    for name, default, kind in (
        ("settings", None, SettingsPath),
        ("no_settings", False, NoSettings),
    )
}
_SELDOM_NEEDED = {*Reading.__annotations__, *ModelFlags.__annotations__, "reference_sheet"}


def main() -> None:
    # Looking for garbage among the libraries' objects, as they load and again at exit, would take
    # a third of a short run.
    gc.set_threshold(50_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    status = run(sys.argv[1:])
    if status == ExitStatus.BROKEN_PIPE:  # or Python would complain when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    gc.freeze()
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run one command in this process, and return its exit status."""
    try:
        _build_app()(list(arguments), prog_name="treecourse")
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return ExitStatus.INTERRUPTED
    return ExitStatus.DONE


def _build_app() -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_root)
    for name in COMMANDS:
        module = importlib.import_module(f"treecourse.cli.{name.replace('-', '_')}")
        is_completed = name not in _WRITE_SETTINGS
        kind = _CompletedCommand if is_completed else TyperCommand
        app.command(name, cls=kind)(_for_typer(module.command, is_completed))
    return app


class _CompletedCommand(TyperCommand):
    """A command whose arguments the settings file may complete, before they are checked."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given, _, seen = self.make_parser(ctx).parse_args(list(args))
        if not any(parameter.is_eager for parameter in seen):  # as --help is
            with _plain_messages():
                args = completed(str(self.name), self.params, given, args)
        return super().parse_args(ctx, args)


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"treecourse {release()}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Exact, actionable recourse for tree models. To see it work, run: treecourse demo"""


def _for_typer(command: Callable[..., None], takes_settings: bool) -> Callable[..., None]:
    """Spread each dataclass parameter into its fields, so that commands can share options."""
    own = signature(command, eval_str=True).parameters
    groups = {
        name: signature(parameter.annotation, eval_str=True).parameters
        for name, parameter in own.items()
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation)
    }

    @wraps(command)
    def spread(**values: Any) -> None:
        values = {name: one for name, one in values.items() if name not in _SETTINGS_FLAGS}
        with _plain_messages():
            for name, fields in groups.items():
                values[name] = own[name].annotation(**{key: values.pop(key) for key in fields})
            command(**values)

    flat = [
        field.replace(kind=Parameter.KEYWORD_ONLY)
        for name, parameter in own.items()
        for field in groups.get(name, {name: parameter}).values()
    ]
    flat += _SETTINGS_FLAGS.values() if takes_settings else ()
    flat.sort(key=lambda field: field.name in _SELDOM_NEEDED)  # the order of --help
    spread.__signature__ = Signature(flat)  # type: ignore[attr-defined]
    spread.__annotations__ = {field.name: field.annotation for field in flat}
    return spread


@contextmanager
def _plain_messages() -> Iterator[None]:
    """End in a sentence and an exit status, never a traceback, whatever the user got wrong."""
    try:
        with _warnings_as_notes():
            try:
                yield
            finally:
                sys.stdout.flush()
    except TreecourseError as error:
        remark(f"Error: {error}")
        raise typer.Exit(ExitStatus.BAD_INPUT) from None
    except KeyboardInterrupt:
        remark("Interrupted.")
        raise typer.Exit(ExitStatus.INTERRUPTED) from None
    except BrokenPipeError:
        raise typer.Exit(ExitStatus.BROKEN_PIPE) from None


@contextmanager
def _warnings_as_notes() -> Iterator[None]:
    show_others, shown = warnings.showwarning, set()

    def show(message: Warning | str, category: type[Warning], *rest: Any, **more: Any) -> None:
        if not issubclass(category, TreecourseWarning):
            show_others(message, category, *rest, **more)
        elif (line := " ".join(str(message).split())) not in shown:
            shown.add(line)
            remark(f"Note: {line}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", TreecourseWarning)
        warnings.showwarning = show
        yield
