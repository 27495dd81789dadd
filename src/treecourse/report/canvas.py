"""One way to draw a plot, for Matplotlib users and as SVG inside a page."""

import io
import re
import textwrap
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import matplotlib
from matplotlib.figure import Figure

from treecourse.errors import OptionError
from treecourse.files import FilePath, replacing
from treecourse.printing import printable

INK, MUTED, RULE, PALE = "#1d2733", "#5b6775", "#e3e7eb", "#c9d0d7"
BLUE, RED, AMBER = "#176b9b", "#c8502a", "#e9b949"
FULL, HALF = 8.2, 3.95  # inches across a page, and across one of its two columns
TEXT = 9

_SUFFIXES = (".png", ".svg", ".pdf")
_NOT_IN_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")
_FONT_FAMILY = re.compile(r"font-family:[^;]*;?|(?<=px) '[^;]*")


class Plot(NamedTuple):
    draw: Callable[[Any], None]  # on Matplotlib axes
    size: tuple[float, float]
    description: str


def short(text: str, width: int, lines: int = 1) -> str:
    """A user's text, fit to be a label."""
    text = _NOT_IN_XML.sub("\ufffd", printable(text[:1000]))
    return "\n".join(textwrap.wrap(text, width, max_lines=lines, placeholder="\u2026"))


def tidy_axes(axes: Any, grid: str | None, xlabel: str = "") -> None:
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(PALE)
    axes.tick_params(length=0, labelsize=TEXT, colors=MUTED, pad=5)
    axes.set_xlabel(xlabel, fontsize=TEXT, color=MUTED)
    if grid:
        axes.grid(axis=grid, color=RULE, linewidth=0.8)
        axes.set_axisbelow(True)


def name_rows(axes: Any, labels: Sequence[str]) -> None:
    """Label rows from the top down."""
    axes.set_yticks(range(len(labels)), labels, parse_math=False, color=INK, fontsize=TEXT)
    axes.set_ylim(len(labels) - 0.4, -0.6)


def write(axes: Any, text: str, x: float, y: float, dx: float, dy: float = 0, **style: Any) -> None:
    """Text beside a point, `dx` and `dy` typographic points away."""
    style = {"ha": "left" if dx > 0 else "right", "va": "center", "color": INK} | style
    axes.annotate(text, (x, y), (dx, dy), textcoords="offset points", fontsize=TEXT, **style)


def legend(axes: Any, **place: Any) -> None:
    place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 4} | place
    sizes = {"handlelength": 1.1, "handletextpad": 0.5, "columnspacing": 1.2, "borderaxespad": 0.1}
    axes.legend(frameon=False, fontsize=TEXT, labelcolor=INK, **sizes, **place)


def new_figure(size: tuple[float, float], is_shown: bool) -> Figure:
    if not is_shown:
        return Figure(size, layout="constrained")
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")


def check_figure_path(path: FilePath) -> None:
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise OptionError(f"A plot's name must end in {', '.join(_SUFFIXES)}; {path} does not.")


def save_figure(figure: Any, path: FilePath) -> None:
    check_figure_path(path)
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=130)


def show(plot: Plot, path: FilePath | None, axes: Any) -> Figure:
    """Draw on the given axes; else on a new figure, which pyplot holds unless it is saved."""
    if path is not None:
        check_figure_path(path)
    if axes is None:
        axes = new_figure(plot.size, is_shown=path is None).subplots()
    plot.draw(axes)
    if path is not None:
        save_figure(axes.figure, path)
    return axes.figure


def as_svg(plot: Plot, name: str) -> str:
    """The plot as an element of an HTML page, in the page's font, with ids that start `name`."""
    image = io.BytesIO()
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rc("svg", fonttype="none", hashsalt=name)
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # the browser has the fonts
        figure = new_figure(plot.size, is_shown=False)
        plot.draw(figure.subplots())
        figure.savefig(image, format="svg", transparent=True)
    root = ElementTree.fromstring(image.getvalue())
    for element in list(root.iter()):
        _localise(element, name)
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": plot.description}
    return ElementTree.tostring(root, "unicode")


def _localise(element: ElementTree.Element, name: str) -> None:
    def plain(tag: str) -> str:
        return tag.rpartition("}")[2]

    element.tag = plain(element.tag)
    element[:] = [child for child in element if plain(child.tag) not in ("metadata", "style")]
    attributes = {plain(key): value for key, value in element.attrib.items()}
    for key, old in (("id", ""), ("href", "#"), ("clip-path", "url(#")):
        if key in attributes:
            attributes[key] = attributes[key].replace(old, f"{old}{name}-", 1)
    if "style" in attributes:
        attributes["style"] = _FONT_FAMILY.sub("", attributes["style"]).replace(
            "font:", "font-size:"
        )
    element.attrib = attributes
