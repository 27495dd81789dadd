"""Saving a Matplotlib figure."""

from pathlib import Path
from typing import Any

from treecourse.errors import OptionError
from treecourse.files import FilePath, replacing

_SUFFIXES = (".png", ".svg", ".pdf")


def check_figure_path(path: FilePath) -> None:
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise OptionError(f"A plot's name must end in {', '.join(_SUFFIXES)}; {path} does not.")


def save_figure(figure: Any, path: FilePath) -> None:
    check_figure_path(path)
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=130)
