"""Notices of a decision. The text and the page are the applicant's; the flags are the lender's."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, overload

import pandas as pd

from treecourse.cases.reason_part import reason_part
from treecourse.cases.writing import write_case
from treecourse.errors import DataError, OptionError
from treecourse.files import FilePath, write_text
from treecourse.ledger.contrast import Contrast
from treecourse.ledger.grounds import Grounds
from treecourse.report.notice_layout import notice_page, notice_template, notice_text
from treecourse.report.reason_text import LenderFlag, StatedReason
from treecourse.results.ledger import names_a_table
from treecourse.results.plan import Plan, inputs_of
from treecourse.tables.json_values import Data, result_dict


@dataclass(frozen=True, eq=False, repr=False)
class Notice:
    """One applicant's notice: the knock-outs, then the score's principal reasons, and advice.

    `status` is "accepted", "ready", "held" (see `flags`), or in a batch "error" (see `message`).

    Each flag has a `kind`. Those that hold the notice are "protected", "doubtful", "range",
    "no_reason", "disputed", and "uncoded" for a stated reason, which keeps its place under the
    action file's label or a placeholder. These only inform:

    - skipped: `skip_doubtful` left a reason out.
    - baseline: no group is below everyone's mean, so the cutoff is used.
    - unseen: the row has a category that the model has not seen, perhaps a misspelt one.
    - several_scores: another score falls short too.
    - fields: the style wants a field that was not given.
    - unlabelled: a name without a `label`, or a code without `special_labels`, is printed.
    """

    status: str
    style: str
    plan: Plan
    reasons: tuple[StatedReason, ...] = ()
    flags: tuple[LenderFlag, ...] = ()
    _facts: Data | None = None
    _grounds: Grounds | None = None
    notes: tuple[str, ...] = ()

    @property
    def message(self) -> str | None:
        return self.plan.message

    def text(self, template: FilePath | None = None) -> str:
        """What the applicant reads. `template` is a Jinja file to use in place of the style's."""
        return notice_text(notice_template(template, self.style), facts_of(self))

    def html(self, template: FilePath | None = None) -> str:
        """The same as a page to print: one file, which needs no network."""
        return notice_page(notice_template(template, self.style), facts_of(self))

    def save_html(self, path: FilePath, template: FilePath | None = None) -> None:
        write_text(path, self.html(template))

    def to_dict(self) -> dict[str, Any]:
        """As strict JSON: all that a template can use, and apart from it the "lender"'s part."""
        lender: dict[str, Any] = {"status": self.status, "message": self.message}
        if (grounds := self._grounds) is not None:
            lender |= {
                "flags": [vars(flag) for flag in self.flags],
                "reasons": [vars(reason) for reason in self.reasons],
                "against": grounds.against,
                "score_name": grounds.score.name,
                "unit": grounds.score.unit,
                "model": inputs_of(self.plan).advisor.decision.fingerprint,
            }
        fields = {"style": self.style, **(self._facts or {}), "lender": lender}
        return result_dict("notice", fields, self.notes)

    def save(self, path: FilePath) -> None:
        """Write a case file for `verify`: the reasons with their sums, and the plan."""
        if (grounds := self._grounds) is None:
            raise OptionError(f"A row with an error has no case to save: {self.message}")
        if names_a_table(path) or str(path).lower().endswith((".html", ".htm", ".txt")):
            raise OptionError("A case is saved as .json. For the notice, use text or save_html.")
        advisor, _, _, before, after, *_ = inputs_of(self.plan)
        stated = [(reason.code, reason.text) for reason in self.reasons]
        reasons = reason_part(advisor.comparators, before, grounds, stated)
        contrast = Contrast.between(grounds.score, before, after)
        write_case(path, advisor, contrast, "plan", plan=self.plan.to_dict(), reasons=reasons)

    def __str__(self) -> str:
        return f"Error: {self.message}" if self._facts is None else self.text()

    def __repr__(self) -> str:
        codes = ", ".join(reason.code or "no code" for reason in self.reasons)
        parts = [self.status, codes, self.message, *map(str, self.flags)]
        return f"<Notice: {'; '.join(filter(None, parts))}>"

    def _repr_html_(self) -> str | None:
        from treecourse.report.ledger_text import as_html
        from treecourse.report.pages import framed

        return None if self._facts is None else as_html(repr(self)) + framed(self.html(), "Notice")


@dataclass(frozen=True, eq=False, repr=False)
class Notices(Sequence[Notice]):
    """One notice per row, in the order given."""

    _notices: tuple[Notice, ...]
    _index: pd.Index
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self._notices)

    @overload
    def __getitem__(self, index: int) -> Notice: ...
    @overload
    def __getitem__(self, index: slice) -> "Notices": ...
    def __getitem__(self, index: int | slice) -> "Notice | Notices":
        if isinstance(index, slice):
            return replace(self, _notices=self._notices[index], _index=self._index[index])
        notice = self._notices[index]
        return replace(notice, notes=self.notes) if self.notes else notice

    def to_frame(self) -> pd.DataFrame:
        """The lender's overview, under the table's own index."""
        lines = [
            (
                one.status,
                "; ".join(reason.code or "+".join(reason.features) for reason in one.reasons),
                one.plan.status,
                " ".join(map(str, one.flags)),
                one.message,
            )
            for one in self._notices
        ]
        names = ["status", "reasons", "advice", "flags", "message"]
        return pd.DataFrame(lines, self._index, names, "string").replace("", pd.NA)

    def __repr__(self) -> str:
        counts = Counter(one.status for one in self._notices)
        return f"<Notices: {', '.join(f'{n:,} {name}' for name, n in counts.items()) or 'none'}>"


def facts_of(notice: Notice) -> Data:
    """For the package's own use."""
    if notice._facts is None:
        raise DataError(f"A row with an error has no notice: {notice.message}")
    return notice._facts
