"""HTML pages, each a single file without scripts or links."""

import html
from collections.abc import Mapping
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from treecourse.audit.record import Record
from treecourse.printing import cost_text, counted, in_full, percent, printable
from treecourse.report import audit_findings as wording
from treecourse.report import audit_lead, audit_plots, audit_weak_spots
from treecourse.report.audit_text import declined_rows
from treecourse.report.canvas import Plot, as_svg


def audit_page(record: Record, title: str) -> str:
    plots = {name: _inline(plot(record), name) for name, plot in audit_plots.PLOTS.items()}
    limits = {"most_bars": audit_plots.MOST_BARS, "most_rows": audit_plots.MOST_GROUP_ROWS}
    tables = {"declined": declined_rows(record)}
    return _render("audit.html", audit=record, title=title, plots=plots, **tables, **limits)


def applicant_page(facts: Mapping[str, Any], waterfall: Plot | None) -> str:
    return _render("applicant.html", **facts, waterfall=_inline(waterfall, "ledger"))


def framed(page: str, title: str) -> str:
    """A page for a notebook, in a frame that keeps each side's styles to itself."""
    return (
        f'<iframe sandbox title="{html.escape(title)}" srcdoc="{html.escape(page)}" '
        'style="width: 100%; height: 46rem; border: 1px solid #e3e7eb"></iframe>'
    )


def _inline(plot: Plot | None, name: str) -> Markup | None:
    return None if plot is None else Markup(as_svg(plot, name))


def _render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("treecourse.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals |= {
        "words": wording,
        "lead": audit_lead,
        "weak": audit_weak_spots,
        "counted": counted,
        "cost_text": cost_text,
    }
    environment.filters |= {"n": "{:,}".format, "g": in_full, "percent": percent}
    return environment
