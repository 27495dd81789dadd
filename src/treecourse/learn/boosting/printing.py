"""The layout of a booster's reports."""

import textwrap
from collections.abc import Mapping
from html import escape

from treecourse.printing import printable

_WIDTH = 88


class Printed:
    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


def paragraph(text: str) -> str:
    return textwrap.fill(text, _WIDTH)


def section(title: str, lines: Mapping[str, str]) -> str:
    width = max(map(len, lines), default=0)
    body = (f"  {name:<{width}}  {text}" for name, text in lines.items())
    return printable("\n".join([title, *body]))
