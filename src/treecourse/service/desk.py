"""Each question put to the explainer, with its errors laid at the field that caused them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pandas as pd

from treecourse.advice.advisor import Advisor
from treecourse.advice.options import SearchOptions
from treecourse.advice.refitting import with_exact_tables
from treecourse.errors import OptionError, TreecourseError, suggestion
from treecourse.explainer import Explainer, advisor_of, with_limits
from treecourse.notes import collected, warn
from treecourse.report.plan_text import plan_text, why_not_lines
from treecourse.report.screen_text import decision_words, plan_words
from treecourse.runs.applicant_file import ids_of
from treecourse.runs.decision_runs import decision_data
from treecourse.runs.notice_runs import NoticeOptions, checked_fields
from treecourse.runs.what_if_runs import changed_row
from treecourse.service import questions as asks
from treecourse.service.description import is_yes_or_no
from treecourse.service.moves import lasting_options, move_data
from treecourse.service.refusals import RequestRefused
from treecourse.tables.cells import BadCell, CellCoder, Unreadable
from treecourse.tables.json_values import records, result_dict, strict
from treecourse.tables.names import find_columns, match_name, quoted

Reply = dict[str, Any]

# Sent back unmarked, such a cell's text might pass for a number or a new category.
_UNREADABLE = " (unreadable)"


class Desk:
    """`options` are the defaults of every search, and their `time_limit` is also the most."""

    def __init__(
        self,
        explainer: Explainer,
        options: SearchOptions,
        offer: tuple[str | None, str | None] = (None, None),
        applicants: pd.DataFrame | None = None,
        id_column: str | None = None,
    ) -> None:
        if options.time_limit is None:
            raise OptionError("A server needs a finite --time-limit.")
        self.explainer, self.options, self.time_limit = explainer, options, options.time_limit
        self._schema = schema = explainer.schema
        self._coders = {column.name: CellCoder(column) for column in schema.columns}
        self._offer = [name and schema.names[schema.index(name)] for name in offer[:1]] + [offer[1]]
        table = pd.DataFrame(columns=schema.names) if applicants is None else applicants
        ids = ids_of(table, id_column)
        places = pd.Series(range(1, len(table) + 1), dtype="string")
        self._ids = places if ids is None else ids.fillna("").reset_index(drop=True)
        self._table = self.rows_of(table)
        self.about: Reply = explainer.to_dict() | {
            "offer": self._offer[0] and dict(zip(("amount", "by"), self._offer, strict=True)),
            "applicants": len(table),
            "moves": strict(move_data(advisor_of(explainer).space, options.cost)),
            "lasting": lasting_options(advisor_of(explainer), options),
            "options": {"steady": False, "survival": None} | options.to_dict(),
        }
        self.fingerprints = self.about["fingerprints"]
        numbers = (one for one in self.about["columns"] if one["kind"] == "number")
        self._amounts = {one["name"] for one in numbers if not is_yes_or_no(one)}

    def rows_of(self, table: pd.DataFrame) -> pd.DataFrame:
        """Only the columns that the decision reads, under its names."""
        table = self._schema.frame(table)
        return table[self._schema.labels(table)].set_axis(self._schema.names, axis=1)

    def reply(self, answer: Callable[["Desk", Any], Reply], asked: Any) -> Reply:
        """With its notes and the fingerprints. A case's digest leaves no room for the latter."""
        with collected() as notes, _blaming("options"):
            data = answer(self, asked)
        if "digest" in data:
            return data | {"notes": notes}
        notes = [*dict.fromkeys([*data["notes"], *notes])]
        return data | {"notes": notes, "fingerprints": self.fingerprints}

    def applicants(self, asked: asks.ApplicantsQuestion) -> Reply:
        """A page of the table that the server was started with."""
        ids = self._ids
        if search := asked.search.strip():
            ids = ids[ids.str.contains(search, case=False, regex=False)]
        page = ids.iloc[asked.offset : asked.offset + asked.count]
        rows = [
            {name: _marked(one) for name, one in row.items()}
            for row in self._table.iloc[page.index].to_dict("records")
        ]
        entries = [
            {"id": who, "accepted": self._accepts(row), "applicant": row}
            for who, row in zip(page, rows, strict=True)
        ]
        fields = {"total": len(ids), "offset": asked.offset, "applicants": entries}
        return result_dict("applicants", fields, ())

    def decision(self, asked: asks.RowQuestion) -> Reply:
        """The decision, with the score, the cutoff and the notice's reasons."""
        advisor, row = advisor_of(self.explainer), self._row(asked)
        with _blaming("applicant"):
            fields = with_exact_tables(advisor, decision_data, advisor, row)
        return result_dict(
            "decision", fields | {"applicant": row, "words": decision_words(fields)}, ()
        )

    def recourse(self, asked: asks.RecourseQuestion) -> Reply:
        """The cheapest plan that gets the applicant accepted, or a proof that there is none."""
        row, (ex, options) = self._row(asked), self._search(asked.options)
        return _worded(ex.recourse(row, **options).to_dict(**_extras(asked.include)), asked.include)

    def what_if(self, asked: asks.WhatIfQuestion) -> Reply:
        """The cheapest plan for the applicant with these changes."""
        return self.recourse(asked) | {"applicant": strict(self._row(asked))}

    def alternatives(self, asked: asks.AlternativesQuestion) -> Reply:
        """The cheapest plans over different sets of features."""
        row, (ex, options) = self._row(asked), self._search(asked.options)
        data = ex.alternatives(row, asked.k, **options).to_dict(**_extras(asked.include))
        return data | {
            "plans": [
                _worded(plan, asked.include, place) for place, plan in enumerate(data["plans"])
            ]
        }

    def offers(self, asked: asks.OffersQuestion) -> Reply:
        """The largest accepted amount, for each term."""
        row, (ex, _) = self._row(asked), self._search(asked.options)
        amount, by = self._offered(asked, "amount", "by")
        if amount is None:
            message = "Name the feature that holds the amount, or start the server with --offer."
            raise RequestRefused(422, message, "amount")
        with _blaming("amount" if by is None or not match_name(amount, self._coders) else "by"):
            table = ex.offers(row, amount, by)
        rest = table.iloc[:, 1:].to_dict("records")  # the amount may be named like any of these
        offers = [
            {"term": None if by is None else term, "amount": most, "points": None} | own
            for term, most, own in zip(table.index, table.iloc[:, 0], rest, strict=True)
        ]
        return result_dict("offers", {"amount": amount, "by": by, "offers": offers}, ())

    def each_alone(self, asked: asks.RowQuestion) -> Reply:
        """For each feature, the nearest value at which it alone would change the decision."""
        row = self._row(asked)
        with _blaming("applicant"):
            table = self.explainer.each_alone(row)
        return result_dict("each-alone", {"features": records(table)}, ())

    def notice(self, asked: asks.NoticeQuestion) -> Reply:
        """The notice of the decision: as data, as text and as a page to print."""
        row, (ex, options) = self._row(asked), self._search(asked.options, steady=True)
        offer, by = self._offered(asked, "offer", "offer_by")
        with _blaming("fields"):
            fields = checked_fields(asked.fields)
        contents = asked.model_dump(
            include={"style", "against", "reasons", "skip_doubtful", "score_range"}
        )
        with _blaming("score_range"):
            NoticeOptions(**contents)
        with _blaming("offer" if asked.offer or asked.offer_by else "options"):
            notice = ex.notice(row, fields, offer=offer, offer_by=by, **contents, **options)
        return notice.to_dict() | {"text": notice.text(), "html": notice.html()}

    def case(self, asked: asks.CaseQuestion) -> Reply:
        """A case file with its proof, which `treecourse verify` checks without the model."""
        row, (ex, options) = self._row(asked), self._search(asked.options)
        if asked.plan is None:
            return ex.recourse(row, **options).to_case(proof=asked.proof)
        plans = ex.alternatives(row, asked.plan + 1, **options)
        if asked.plan >= len(plans):
            raise RequestRefused(422, f"The plans are numbered 0 to {len(plans) - 1}.", "plan")
        return plans[asked.plan].to_case(proof=asked.proof)

    def _accepts(self, row: dict[Any, Any]) -> bool | None:
        try:
            return bool(self.explainer.accepts(self._cells(row, "applicant")[0])[0])
        except (TreecourseError, RequestRefused):
            return None

    def _offered(self, asked: asks.Question, *keys: str) -> list[Any]:
        """The server's term goes only with the server's amount."""
        given = asked.model_dump(include=set(keys), exclude_unset=True)
        defaults = (
            self._offer if given.get(keys[0], self._offer[0]) == self._offer[0] else (None, None)
        )
        return [given.get(key, default) for key, default in zip(keys, defaults, strict=True)]

    def _row(self, asked: asks.RowQuestion) -> Mapping[Any, Any]:
        """Other keys are dropped, as a table's other columns are, and so never reach a cache."""
        row, spare = self._cells(asked.applicant, "applicant")
        for name in self._schema.names:
            if name not in row and name not in self._schema.optional:
                hint = suggestion(name, spare) or " For a missing value, send null."
                raise RequestRefused(
                    422, f"The applicant has no {name!r}.{hint}", f"applicant.{name}"
                )
        changes, spare = self._cells(asked.changes, "changes")
        for name in spare:
            message = f"The model has no feature {name!r:.60}.{suggestion(name, self._coders)}"
            raise RequestRefused(422, message, f"changes.{name}")
        advisor = advisor_of(self.explainer)
        with _blaming("applicant"):
            whole = with_exact_tables(advisor, _checked, advisor, row)
        with _blaming("changes"):
            return changed_row(advisor, whole, changes).to_dict() if changes else whole

    def _cells(self, given: dict[str, Any], part: str) -> tuple[dict[str, Any], list[str]]:
        """The values under the model's own names, and the keys that name no column."""
        keys, names = list(given), self._schema.names
        with _blaming(part):
            places = find_columns(names, keys, f"the {part}") if keys else [None] * len(names)
        cells = {}
        for name, place in zip(names, places, strict=True):
            if place is not None:
                cells[name] = given[keys[place]]
                if fault := self._fault(name, cells[name]):
                    raise RequestRefused(422, fault, f"{part}.{keys[place]}")
        used = set(places)
        return cells, [key for place, key in enumerate(keys) if place not in used]

    def _fault(self, name: str, cell: Any) -> str | None:
        coder = self._coders[name]
        if isinstance(cell, list | dict):
            return f"{name} must be one value, not a list or an object."
        if isinstance(cell, str) and cell.endswith(_UNREADABLE):
            own = quoted(cell.removesuffix(_UNREADABLE))
            return f"{name} is {own} in the table, which could not be read."
        if isinstance(cell, bool) and name in self._amounts:
            return f"{name} must be a number, not true or false."
        try:
            if coder.encode(cell) < 0 and coder.column.is_text:
                hint = suggestion(cell, coder.column.levels or ())
                warn(f"{name} is {cell!r:.60}, a category that the model has not seen.{hint}")
        except BadCell as error:
            # A probed pipeline is asked itself about a label that its table lacks.
            return None if coder.column.probes and coder.column.is_text else str(error)
        return None

    def _search(self, given: asks.OfferOptions, **own: Any) -> tuple[Explainer, dict[str, Any]]:
        options = own | self.options.to_dict() | given.model_dump(exclude_unset=True)
        if options["time_limit"] > self.time_limit:
            message = f"time_limit is over this server's limit of {self.time_limit:g} s."
            raise RequestRefused(422, message, "options.time_limit")
        with _blaming("options.limits"):
            return with_limits(self.explainer, options.pop("limits", None) or None), options


def _marked(cell: Any) -> Any:
    return cell.text + _UNREADABLE if isinstance(cell, Unreadable) else cell


def _checked(advisor: Advisor, row: Mapping[str, Any]) -> Any:
    whole = advisor.space.schema.row(row)
    advisor.space.schema.encode_row(whole)
    return whole


@contextmanager
def _blaming(field: str) -> Iterator[None]:
    """The message of an unusable option starts with its name."""
    try:
        yield
    except TreecourseError as error:
        subject = str(error).partition(" ")[0].partition("=")[0]
        if subject in asks.RecourseOptions.model_fields:
            field = f"options.{subject}" if isinstance(error, OptionError) else field
        raise RequestRefused(422, str(error), field) from None


def _extras(include: list[asks.Extra]) -> dict[str, bool]:
    return {name: True for name in include if name not in ("text", "words")}


def _worded(plan: Reply, include: list[asks.Extra], place: int = 0) -> Reply:
    if "words" in include:
        plan["words"] = plan_words(plan, place)
        if best := plan.get("most_durable"):
            best["words"] = plan_words(best)
    if "text" in include:
        plan["text"] = plan_text(plan)
        if why_not := plan.get("why_not"):
            why_not["text"] = "\n".join(why_not_lines(why_not, plan))
    return plan
