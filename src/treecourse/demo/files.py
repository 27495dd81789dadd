"""Writing the demo's files. `scripts/train_demo_model.py` makes the model that ships here."""

import json
from functools import cache
from importlib.resources import files
from pathlib import Path

from treecourse.demo.book import TARGET, loan_book
from treecourse.demo.training import SETTINGS
from treecourse.files import FilePath, file_errors, write_text

_PAST_LOANS = 5000
_APPLICANTS = 200
_SEED = 7


@cache
def demo_tables() -> dict[str, str]:
    """The text of each table, by its name."""
    book = loan_book(_PAST_LOANS + _APPLICANTS, _SEED)
    past, applicants = book[:_PAST_LOANS], book[_PAST_LOANS:].drop(columns=TARGET)
    return {
        "train.csv": past.to_csv(index=False, lineterminator="\n"),
        "applicants.csv": applicants.to_csv(index=False, lineterminator="\n"),
    }


def demo_files() -> dict[str, str]:
    """The text of each file, by its name."""
    shipped = files("treecourse.demo")
    settings = {"settings.json": json.dumps(SETTINGS, indent=2) + "\n"}
    return (
        demo_tables()
        | settings
        | {
            name: shipped.joinpath(name).read_text("utf-8")
            for name in ("actions.toml", "policy.toml", "model.json")
        }
    )


def edited_file(folder: Path) -> Path | None:
    """The first of the demo's files that is there already, with other contents."""
    for name, text in demo_files().items():
        with file_errors("read", path := folder / name):
            if path.is_file() and path.read_bytes() != text.encode():
                return path
    return None


def write_demo_files(folder: FilePath) -> None:
    """Write the tables, actions and policy, and a model whose desired class is 0."""
    with file_errors("write", folder):
        Path(folder).mkdir(parents=True, exist_ok=True)
    for name, text in demo_files().items():
        write_text(Path(folder, name), text)
