"""`treecourse verify`"""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit

from treecourse.cli.flag_values import model_options
from treecourse.cli.options import ModelFlags, option
from treecourse.cli.terminal import ExitStatus, say
from treecourse.errors import DataError, OptionError
from treecourse.printing import counted, remark


def command(
    cases: Annotated[
        list[Path], Argument(metavar="CASE...", help="Saved case files, or folders of them.")
    ],
    reading: ModelFlags,
    model: list[Path] | None = option(
        "FILE", "Also route the rows and re-run the search. Repeat it for several models."
    ),
    policy: Path | None = option("FILE", "Also check that the cases were made under this policy."),
    time_limit: float = option(
        "SECONDS", "The longest search or proof for one case.", default=60.0
    ),
) -> None:
    """Re-add saved ledgers and plans, and list what was checked and what was not.

    The exit status is 1 if a check fails, and 2 if a file is not a readable case.
    """
    from treecourse.cases.verification import verify

    paths, given = _files(cases), _with_model(model, reading, time_limit)
    if policy is not None:
        from treecourse.models.policy.file import read_policy

        given["policy"] = read_policy(policy)
    if len(paths) == 1:
        result = verify(paths[0], **given)
        say(f"{paths[0]}: {result}")
        raise Exit(ExitStatus.DONE if result.ok else ExitStatus.CHECK_FAILED)
    counts, unchecked = Counter[str](), Counter[str]()
    for path in paths:
        try:
            result = verify(path, **given)
        except DataError as error:
            remark(f"Error: {error}")
            counts["unreadable"] += 1
            continue
        say("\n  ".join([f"{path}: {result.summary}", *map(str, result.failed)]))
        counts["ok" if result.ok else "failed"] += 1
        unchecked.update(map(str, result.unchecked))
    say(f"\n{counted(len(paths), 'case')}: {', '.join(f'{n:,} {k}' for k, n in counts.items())}.")
    for claim, count in unchecked.items():
        say(f"Not checked in {count:,}: {claim}")
    if counts["unreadable"] or counts["failed"]:
        raise Exit(ExitStatus.BAD_INPUT if counts["unreadable"] else ExitStatus.CHECK_FAILED)


def _files(given: list[Path]) -> list[Path]:
    paths = []
    for path in given:
        found = sorted(path.glob("[!.]*.json")) if path.is_dir() else [path]
        if not found:
            raise OptionError(f"There is no .json file in {path}.")
        paths += found
    return paths


def _with_model(paths: list[Path] | None, reading: ModelFlags, time_limit: float) -> dict[str, Any]:
    """The arguments of `verify`, with each model's file read only once."""
    if not paths:
        if reading.any_given():
            raise OptionError("The options for reading a model go with --model.")
        return {"time_limit": time_limit}
    from treecourse.models.importers.dispatch import import_model

    options = model_options(reading)
    models = [import_model(path, options) for path in paths]
    return {"model": models, "model_options": options, "time_limit": time_limit}
