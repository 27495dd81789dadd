"""One template gives both a notice's text and its page.

A line of its output is a title ("# "), a heading ("## "), an item ("- " or "1. ") or plain text,
and an empty line ends a paragraph.
"""

import html
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from string import Template
from typing import Any

from treecourse.errors import OptionError
from treecourse.files import FilePath
from treecourse.report.user_templates import UserTemplate, built_in_source, load_template, wrapped
from treecourse.tables.json_values import Data

_MARK = re.compile(r"^(?:##?|-|\d+\.) ", re.MULTILINE)
_LITERAL = "\ufdd0"  # no character; it goes before a mark that came in a value
_TAGS = {"# ": "h1", "## ": "h2", "- ": "ul", "": "p"}


def notice_template(path: FilePath | None, style: str) -> UserTemplate:
    """A file that ends in .html is the whole page, and its values are escaped."""
    template = load_template("notice", path, f"notice_{style}.txt")
    if Path(template.name).suffix.lower() in (".html", ".htm"):
        return replace(template, is_html=True)
    return replace(template, finalize=_kept_as_text)


def notice_text(template: UserTemplate, facts: Data) -> str:
    if template.is_html:
        raise OptionError(f"{template.name} is a template for HTML, so it gives no plain text.")
    blocks = []
    for tag, lines in _blocks(template.render(facts)):
        if tag in ("h1", "h2"):
            rule = "=" if tag == "h1" else "-"
            blocks += [f"{text}\n{rule * len(text)}" for _, text in lines]
        else:
            blocks.append("\n".join(wrapped(text, mark and f"  {mark}") for mark, text in lines))
    return "\n\n".join(blocks) + "\n"


def notice_page(template: UserTemplate, facts: Data) -> str:
    if template.is_html:
        return template.render(facts)
    parts, title = [], ""
    for tag, lines in _blocks(template.render(facts)):
        texts = [html.escape(text) for _, text in lines]
        title = title or texts[0] * (tag == "h1")
        inner = "<br>\n".join(texts)
        if tag in ("ul", "ol"):
            inner = "".join(f"\n<li>{text}</li>" for text in texts)
        start = f' start="{lines[0][0][:-2]}"' * (tag == "ol")
        parts.append(f"<{tag}{start}>{inner}</{tag}>")
    page = Template(built_in_source("notice.html"))
    return page.substitute(title=title or "Notice", body="\n".join(parts))


def _kept_as_text(value: Any) -> Any:
    return _MARK.sub(_LITERAL + r"\g<0>", value) if type(value) is str else value


def _blocks(output: str) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """Each run of lines of one kind: its HTML tag, and each line's mark and text."""
    lines = []
    for line in output.split("\n"):
        mark = found[0] if (found := _MARK.match(line)) else ""
        lines.append((mark, line[len(mark) :].replace(_LITERAL, "").rstrip()))
    for tag, run in groupby(lines, lambda line: line[1] and _TAGS.get(line[0], "ol")):
        if tag:
            yield tag, list(run)
