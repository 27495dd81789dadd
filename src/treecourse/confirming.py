"""Confirming a saved audit from its inputs: by their digests, and by running it again."""

import csv
import html
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from treecourse.actions.toml_files import fingerprint_of
from treecourse.advice.advisor import Advisor
from treecourse.advice.options import SearchOptions
from treecourse.audit.digests import model_digest, reference_digest
from treecourse.audit.record import Record, as_data, json_digest, read_record
from treecourse.audit.scope import Scope
from treecourse.cases.restoring import read_model
from treecourse.cases.snapshot import actions_of
from treecourse.errors import OptionError, TreecourseError
from treecourse.explainer import Explainer, advisor_of, with_limits
from treecourse.files import FilePath, read_text
from treecourse.models.loading import import_models
from treecourse.models.options import ModelOptions
from treecourse.models.policy.file import read_policy
from treecourse.printing import release
from treecourse.results.audit import record_of
from treecourse.runs.applicant_file import open_applicants
from treecourse.runs.audit_pack import PackOptions
from treecourse.runs.file_audit import audit_file
from treecourse.runs.issued_plans import count_honoured
from treecourse.runs.options import RunOptions
from treecourse.tables.json_values import strict
from treecourse.verifier.audits.figures import require_same
from treecourse.verifier.audits.folder import OUTCOMES, REPORT
from treecourse.verifier.case_format import SavedColumn
from treecourse.verifier.claims import Claim, Undecided, Wrong, require, tested

# What a second run does not give again. The figures among them follow from those that it does.
_NOT_RUN_AGAIN = {"version", "release", "date", "digest", "previous", "changed", "honoured"}
_NOT_RUN_AGAIN |= {"comparisons", "differences", "baseline", "change", "curve", "inputs"}
_NOT_RUN_AGAIN |= {"description", "desired", "confirmed_by_library", "message"}  # a file's differ


class Confirmation(ExitStack):
    """Each public method tests the claim of its name. One that lacks an input stays unchecked."""

    def __init__(
        self,
        path: FilePath,
        folder: Path | None,
        model: Any,
        options: ModelOptions | None,
        policy: Any,
        **given: Any,
    ) -> None:
        super().__init__()
        self._saved, self._folder = read_record(path), folder
        self._options, self._policy, self._given = options, policy, given
        self._explainer = model if isinstance(model, Explainer) else None
        self.models = None if model is None or self._explainer else import_models(model, options)
        parts = [self.models, given["actions"], given["reference"]]
        if self._explainer and any(one is not None for one in (*parts, policy, given["replicas"])):
            raise OptionError("An Explainer brings its actions, reference, policy and replicas.")
        self._is_whole = bool(self._explainer) or all(part is not None for part in parts)
        if not self._is_whole and any(value is not None for value in given.values()):
            raise OptionError(
                "An audit's other inputs are read with the model, the actions and the reference. "
                "Give all three, or the Explainer."
            )
        if self._is_whole and self._saved.model.policy and not (policy or self._explainer):
            raise OptionError("This audit was made under a policy. Give that too.")

    def claims(self, claims: list[Claim]) -> Iterator[Claim]:
        has_rows, has_policy = self._given["applicants"] is not None, self._policy is not None
        can = {"model": self._is_whole or self.models, "policy": self._is_whole or has_policy}
        can |= dict.fromkeys(("actions", "reference"), self._is_whole)
        can |= dict.fromkeys(("applicants", "search"), has_rows) | {"report": True}
        can["plans"] = self._given["plans"] is not None
        if can["policy"] and self._saved.model.policy is None:
            claims = [Claim("policy", "it was made without a policy", ("model.policy",)), *claims]
        is_other = False
        for claim in claims:
            if can.get(claim.name) and is_other and claim.name in ("applicants", "search", "plans"):
                claim = replace(claim, detail="needs the inputs that it was made with")
            elif can.get(claim.name):
                claim = tested(claim, getattr(self, claim.name))
                is_other |= claim.state == "failed"
            yield claim

    def model(self) -> None:
        saved, problem = self._saved, "this is another model, or it was read with other options"
        if self._is_whole:
            decision = self._advisor.decision
            require(not saved.inputs or model_digest(decision) == saved.inputs.model, problem)
            require(decision.fingerprint == saved.model.fingerprint, "its cutoff or policy differs")
        elif saved.inputs is None or saved.model.probed:
            raise Undecided("needs the actions and the reference too")
        else:
            goal = saved.model.desired, saved.inputs.desired_position, saved.model.threshold
            try:
                columns = [SavedColumn(**column) for column in saved.inputs.columns]
                decision = read_model(self.models, self._options, columns, *goal)
            except (TreecourseError, TypeError) as error:
                raise Wrong(f"this model does not fit the audit: {str(error)!r}") from None
            require(model_digest(decision) == saved.inputs.model, problem)

    def policy(self) -> None:
        bound = self._explainer and self._advisor.decision.policy
        given = bound.file if bound else self._policy and read_policy(self._policy)
        saved = self._saved.model.policy
        is_same = (saved and saved.fingerprint) == (given.fingerprint if given else None)
        require(is_same, "it was made under another" if saved else "a policy was given")

    def actions(self) -> None:
        space, saved = self._advisor.space, self._saved
        if saved.inputs is None:
            found = fingerprint_of(space.actions.to_dict())
            require(found == saved.actions.fingerprint, "it was made with others")
        else:
            found = json_digest(strict(actions_of(space)))
            require(found == saved.inputs.actions, "it was made with others")

    def reference(self) -> None:
        space, saved = self._advisor.space, self._saved
        require(len(space.reference) == saved.model.reference_rows, "it had another number of rows")
        if saved.inputs is None:
            raise Undecided("version 1 has no digest of it")
        require(reference_digest(space) == saved.inputs.reference, "it was made with another")

    def applicants(self) -> None:
        saved, found = self._saved.inputs, self._again.inputs
        require(self._saved.summary.rows == self._again.summary.rows, "it had more or fewer rows")
        if saved is None or found is None:
            raise Undecided("version 1 has no digest of them")
        require(saved.applicants == found.applicants, "a row differs, or their order")
        require(saved.groups == found.groups, "someone is in another group")

    def search(self) -> None:
        saved, found = as_data(self._saved), _comparable(as_data(self._again))
        if self._saved.inputs is None:  # it did not record its bands, and other figures have moved
            found = {"summary": found["summary"]}
        else:
            found["actions"].pop("fingerprint")  # it depends on spelling, unlike the digest
        try:
            for key in found:
                require_same(strict(saved.get(key)), strict(found[key]), key)
            if self._folder is not None:
                _require_same_people(self._folder / OUTCOMES, Path(self._scratch, OUTCOMES))
        except Wrong as fault:
            both = self._saved.summary, self._again.summary
            # Neither run contradicts the other if the unknown could make up the difference.
            proved = max(one.with_recourse for one in both) + max(o.without_recourse for o in both)
            is_alike = both[0].accepted == both[1].accepted and proved <= both[0].rejected
            if is_alike and both[0].unknown != both[1].unknown:
                raise Undecided(f"other searches ran out of time, so {fault}") from None
            other = self._saved.release != release()
            raise Wrong(str(fault) + " in this release, which is another" * other) from None

    def plans(self) -> None:
        tables = (self._given[name] for name in ("plans", "issued_to", "applicants"))
        found = count_honoured(self._advisor, *tables)
        require_same(as_data(self._saved)["honoured"], found.model_dump(), "honoured")

    def report(self) -> None:
        from treecourse.report.pages import audit_page

        assert self._folder is not None
        if self._saved.release != release():
            raise Undecided("another release wrote it")
        page = read_text(self._folder / REPORT) if (self._folder / REPORT).is_file() else ""
        title = html.unescape(page.partition("<title>")[2].partition("</title>")[0])
        again = audit_page(self._saved, title)
        require(_without_drawing(page) == _without_drawing(again), "its text is not the JSON's")
        if page != again:
            raise Undecided(
                "its text does, but its plots were drawn otherwise, as with other fonts"
            )

    @cached_property
    def _built(self) -> Explainer:
        saved, explainer = self._saved, self._explainer
        if explainer is None:
            inputs = self.models, self._given["actions"], self._given["reference"]
            has_cutoff = self._policy and read_policy(self._policy).spec.cutoff is not None
            threshold = None if has_cutoff else saved.model.threshold
            more = {"model_options": self._options, "policy": self._policy}
            more["replicas"] = self._given["replicas"]
            try:
                explainer = Explainer(*inputs, saved.model.desired, threshold, **more)
            except OptionError:  # a model's file may have lost the labels of its classes
                if saved.inputs is None:
                    raise
                explainer = Explainer(*inputs, saved.inputs.desired_position, threshold, **more)
        return with_limits(explainer, saved.settings.limits or None)

    @property
    def _advisor(self) -> Advisor:
        return advisor_of(self._built)

    @cached_property
    def _scratch(self) -> str:
        """For the second run's folder."""
        return self.enter_context(tempfile.TemporaryDirectory())

    @cached_property
    def _again(self) -> Record:
        settings, table, groups = (
            self._saved.settings,
            *map(self._given.get, ("applicants", "groups")),
        )
        search, scope = (
            {
                one.name: vars(settings)[one.name]
                for one in fields(kind)
                if one.name in vars(settings)
            }
            for kind in (SearchOptions, Scope)
        )
        groups = list(settings.bands) if groups is None else groups
        how: dict[str, Any] = {"bands": settings.bands, "cross": settings.cross}
        folder = self._folder and self._scratch
        if not isinstance(table, str | os.PathLike):
            again = self._built.audit(table, groups, **search, **scope, **how, folder=folder)
            return record_of(again)
        how["asked"] = PackOptions(folder=folder)
        advisors, asked = (self._advisor,), Scope(SearchOptions(**search), **scope)
        with open_applicants(table, advisors, needed=groups) as rows:
            return record_of(audit_file(advisors, rows, asked, RunOptions({}), groups, **how))


def _require_same_people(saved: Path, again: Path) -> None:
    """The sums cannot tell that two people have swapped outcomes, or that a plan is another."""
    require(saved.is_file(), f"{OUTCOMES} is missing")
    how: dict[str, Any] = {"encoding": "utf-8", "errors": "replace", "newline": ""}
    with open(saved, **how) as one, open(again, **how) as other:
        for stated, found in zip(csv.DictReader(one), csv.DictReader(other), strict=False):
            for name, cell in found.items():
                if stated.get(name) != cell and name != "message":
                    place = f"in {OUTCOMES}, row {found['row']}'s {name}"
                    require_same(_number(stated.get(name)), _number(cell), place)


def _number(cell: Any) -> Any:
    with suppress(TypeError, ValueError):
        return float(cell)
    return cell


def _without_drawing(page: str) -> str:
    """Of each plot, only the words and figures are left."""

    def labels(plot: re.Match[str]) -> str:
        return "\n".join(re.findall("<text[^>]*>([^<]*)", plot[0]))

    return re.sub("(?s)<svg.*?</svg>", labels, page)


def _comparable(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _comparable(one) for key, one in data.items() if key not in _NOT_RUN_AGAIN}
    return list(map(_comparable, data)) if isinstance(data, list | tuple) else data
