"""Writing the demo's files."""

import json
from functools import cache
from importlib.resources import files
from pathlib import Path

from treecourse.demo.book import TARGET, loan_book
from treecourse.files import FilePath, file_errors, replacing

_PAST_LOANS = 5000
_APPLICANTS = 200
SEED = 7


@cache
def demo_files() -> dict[str, str]:
    """The text of each file, by its name."""
    from treecourse.demo.model import train_model

    book = loan_book(_PAST_LOANS + _APPLICANTS, SEED)
    past, applicants = book[:_PAST_LOANS], book[_PAST_LOANS:].drop(columns=TARGET)
    return {
        "train.csv": past.to_csv(index=False, lineterminator="\n"),
        "applicants.csv": applicants.to_csv(index=False, lineterminator="\n"),
        "actions.toml": files("treecourse.demo").joinpath("actions.toml").read_text("utf-8"),
        "model.json": json.dumps(train_model(past, SEED), separators=(",", ":")),
    }


def write_demo_files(folder: FilePath) -> None:
    """Write train.csv, applicants.csv, actions.toml and model.json, whose desired class is 0."""
    with file_errors("write", folder):
        Path(folder).mkdir(parents=True, exist_ok=True)
    for name, text in demo_files().items():
        with replacing(Path(folder, name)) as temporary:
            temporary.write_bytes(text.encode())
