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
        list[Path],
        Argument(
            metavar="PATH...", help="Case files, folders of them, or audits or their folders."
        ),
    ],
    reading: ModelFlags,
    model: list[Path] | None = option(
        "FILE", "Also route the rows and re-run the search. Repeat it for several models."
    ),
    policy: Path | None = option("FILE", "Also check that the cases were made under this policy."),
    time_limit: float = option(
        "SECONDS", "The longest search or proof for one case.", default=60.0
    ),
    actions: Path | None = option("FILE", "An audit's action file, with --model and --reference."),
    reference: Path | None = option("TABLE", "Its reference."),
    replicas: list[Path] | None = option("PATH", "Its replicas, if it asked for survival."),
    applicants: Path | None = option("TABLE", "Its applicants: run the audit again."),
    plans: Path | None = option("PATH", "The earlier plans that it counted, or their folder."),
    issued_to: Path | None = option("TABLE", "The applicants of those plans."),
) -> None:
    """Re-add saved ledgers, plans and audits, and list what was checked and what was not.

    The exit status is 1 if a check fails, and 2 if a file is not a readable case or audit.
    """
    from treecourse.verifying import verify

    paths, given = _files(cases), _with_model(model, reading, time_limit)
    given |= {"actions": actions, "reference": reference, "replicas": replicas or None}
    given |= {"applicants": applicants, "plans": plans, "issued_to": issued_to}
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
    from treecourse.verifier.audits.folder import is_audit_folder

    paths = []
    for path in given:
        holds_cases = path.is_dir() and not is_audit_folder(path)
        found = sorted(path.glob("[!.]*.json")) if holds_cases else [path]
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
