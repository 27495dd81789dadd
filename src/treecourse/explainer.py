"""The Explainer: the one object through which a model is questioned."""

import datetime
import os
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from treecourse.actions.contradictions import check_derived
from treecourse.actions.costs import Cost
from treecourse.actions.empty_columns import check_filled
from treecourse.actions.file import Actions, as_actions
from treecourse.advice.advisor import Advisor
from treecourse.advice.limiting import limited
from treecourse.advice.options import SearchOptions
from treecourse.advice.refitting import with_exact_tables
from treecourse.arrays import Floats
from treecourse.checks import checked_count
from treecourse.errors import DataError, OptionError
from treecourse.ledger.reasons import Against
from treecourse.models.options import ModelOptions
from treecourse.models.pipelines.probe import probed_steps
from treecourse.models.policy.file import Policy, as_policy
from treecourse.notes import collected
from treecourse.report.plan_text import probed_note
from treecourse.results.batch import Plans
from treecourse.results.ledger import Ledger
from treecourse.results.plan import Plan
from treecourse.results.reasons import Reasons
from treecourse.runs import advice_runs, dask_tasks, decision_runs, what_if_runs
from treecourse.runs.building import build_advisor
from treecourse.tables.frames import is_row
from treecourse.tables.json_values import result_dict
from treecourse.tables.schema import Schema

if TYPE_CHECKING:
    from treecourse.results.applicant_report import ApplicantReport
    from treecourse.results.audit import Audit
    from treecourse.results.judgement import Judgement
    from treecourse.results.notice import Notice, Notices

Result = TypeVar("Result")
Entries = Mapping[str, str | Mapping[str, Any]]  # as under [features]


class Explainer:
    """Recourse for one tree model, or for a list of models that must all accept.

    `model` is a fitted object or the path of its file, and `reference` a table of past applicants.
    `desired` is the class that means accepted. With a `threshold`, a row is accepted when the
    probability of that class reaches it; without one, when the model predicts that class.
    `policy` is the lender's policy file, or its structure as a dictionary.
    `replicas` are refits of the model, as objects or files, such as `retrain` gives.

    A table is a frame of pandas, Polars (also lazy) or Arrow, a structured array, a mapping of
    columns or a list of rows. A row is a table of one, a Series, a mapping, a named tuple, a
    dataclass, a pydantic model or a record of NumPy, Arrow or sqlite3. Extra columns are carried
    along. A plain array or list is matched by position; if the model has no names either, they are
    0, 1 and so on.
    """

    _notes: tuple[str, ...] = ()  # of building it

    def __init__(
        self,
        model: Any,
        actions: Actions | dict[str, Any] | str | os.PathLike[str],
        reference: Any,
        desired: Any,
        threshold: float | None = None,
        *,
        model_options: ModelOptions | None = None,
        policy: Policy | Mapping[str, Any] | str | os.PathLike[str] | None = None,
        replicas: Any = None,
    ) -> None:
        with collected() as notes:
            actions, policy = as_actions(actions), as_policy(policy)
            self._advisor = build_advisor(
                model, actions, reference, desired, threshold, model_options, policy, replicas
            )
        if steps := probed_steps(self._advisor.decision.columns):
            notes.append(probed_note(steps))
        self._notes = tuple(notes)

    @property
    def actions(self) -> Actions:
        return self._advisor.space.actions

    @property
    def schema(self) -> Schema:
        """The columns that a row must have. Only `names` and `columns` are public."""
        return self._advisor.space.schema

    def probability(self, X: Any) -> Floats:
        """The probability of the desired class for each row; a regressor's prediction."""
        return self._exactly(lambda own: own.decision.probability(_encoded(own, X)))

    def points(self, X: Any) -> Floats:
        """Each row's score on the policy's scale; infinite at a probability of 0 or 1."""
        if (scale := self._advisor.decision.scale) is None:
            raise OptionError("Points need a policy with a [scale]: points, odds and double.")
        return scale.points_for(self.probability(X))

    def accepts(self, X: Any) -> np.ndarray:
        """Whether each row is accepted."""
        return self._exactly(lambda own: own.decision.accepts(_encoded(own, X)))

    def recourse(
        self,
        row: Any,
        cost: Cost = "percentile",
        budget: float | None = None,
        max_changes: int | None = None,
        time_limit: float | None = 10,
        *,
        steady: bool | float = False,
        survival: float | None = None,
        limits: Entries | None = None,
        margin: float = 0.0,
        max_distance: float | None = None,
        method: str = "exact",
    ) -> Plan:
        """The cheapest plan that gets one applicant accepted, or a proof that there is none.

        `time_limit` is in seconds. `margin` asks for that much probability above the cutoff, and
        `max_distance` keeps the planned row that near some accepted reference row. A `steady` plan
        stays accepted if the person goes further in its steps: to their limits, or by so many
        percentiles.
        `survival` asks for a cheap plan that this share of retrained models should accept too.
        `limits` holds entries as under [features], laid over the action file's for this call.
        """
        ex = with_limits(self, limits)
        options = SearchOptions(
            cost,
            budget,
            max_changes,
            time_limit,
            margin,
            max_distance,
            method,
            steady=steady,
            survival=survival,
        )
        return ex._noted(advice_runs.plan_one, ex._advisor, row, options)

    def recourse_many(
        self,
        X: Any,
        cost: Cost = "percentile",
        budget: float | None = None,
        max_changes: int | None = None,
        time_limit: float | None = 10,
        *,
        steady: bool | float = False,
        survival: float | None = None,
        limits: Entries | None = None,
        margin: float = 0.0,
        max_distance: float | None = None,
        method: str = "exact",
        n_jobs: int | None = -1,
        progress: bool = True,
    ) -> Plans:
        """`recourse` for every row, on `n_jobs` threads. An unreadable row gets the status "error".

        With `progress`, a long batch shows a bar in a terminal or a notebook. A Dask frame gives a
        lazy Dask frame, with the columns of `Plans.to_frame`.
        """
        ex = with_limits(self, limits)
        options = SearchOptions(
            cost,
            budget,
            max_changes,
            time_limit,
            margin,
            max_distance,
            method,
            steady=steady,
            survival=survival,
        )
        if dask_tasks.is_dask(X):
            return dask_tasks.plan_partitions(ex._advisor, X, options)
        return ex._noted(advice_runs.plan_many, ex._advisor, X, options, n_jobs, progress)

    def alternatives(
        self,
        row: Any,
        k: int = 3,
        cost: Cost = "percentile",
        budget: float | None = None,
        max_changes: int | None = None,
        time_limit: float | None = 10,
        *,
        steady: bool | float = False,
        survival: float | None = None,
        limits: Entries | None = None,
        margin: float = 0.0,
        max_distance: float | None = None,
    ) -> Plans:
        """The `k` cheapest plans over different sets of features, none containing another.

        Fewer come back when no more exist. Without any plan, the one entry says why.
        """
        ex = with_limits(self, limits)
        options = SearchOptions(
            cost,
            budget,
            max_changes,
            time_limit,
            margin,
            max_distance,
            steady=steady,
            survival=survival,
        )
        return ex._noted(
            advice_runs.plan_alternatives, ex._advisor, row, options, checked_count("k", k, 1)
        )

    def realism_tradeoff(
        self,
        row: Any,
        distances: Sequence[float] | None = None,
        cost: Cost = "percentile",
        budget: float | None = None,
        max_changes: int | None = None,
        time_limit: float | None = 10,
        *,
        steady: bool | float = False,
        survival: float | None = None,
        limits: Entries | None = None,
        margin: float = 0.0,
    ) -> pd.DataFrame:
        """The cheapest plan without `max_distance` and then under each of `distances`.

        By default they fall in tenths from the first plan's own distance.
        """
        ex = with_limits(self, limits)
        options = SearchOptions(
            cost, budget, max_changes, time_limit, margin, steady=steady, survival=survival
        )
        return ex._exactly(lambda own: advice_runs.realism_tradeoff(own, row, options, distances))

    def what_if(self, row: Any, changes: Mapping[str, Any], *args: Any, **options: Any) -> Plan:
        """`recourse` for the row with these changes, and with its derived features following.

        Any feature may be changed. The plan starts from the changed row, as do its limits.
        """
        with collected() as notes:
            changed = what_if_runs.changed_row(self._advisor, row, changes)
        plan = self.recourse(changed, *args, **options)
        return replace(plan, notes=tuple(dict.fromkeys([*plan.notes, *notes]))) if notes else plan

    def offers(
        self, row: Any, amount: str, by: str | None = None, *, limits: Entries | None = None
    ) -> pd.DataFrame:
        """The largest accepted `amount` for each allowed value of `by`; NaN where there is none.

        Nothing else about the person changes, and the action file's limits and rules hold.
        `smaller_accepted` says whether every smaller allowed amount is accepted too.

        Every allowed amount from `accepted_from` up to the offer is accepted. `probability`,
        `points` and `text` describe the offer. Without `by`, the frame has one line.
        """
        ex = with_limits(self, limits)
        return ex._exactly(lambda own: what_if_runs.offer_table(own, row, amount, by))

    def each_alone(self, row: Any) -> pd.DataFrame:
        """For each feature, the nearest value at which it alone would have changed the decision.

        This explains and does not advise: fixed features count, and the actions set no limits.

        Each line has `label`, `value`, a sentence in `text`, and `nearest`, which is None where
        there is none. From a missing value it is the nearest to the median, and of unordered
        categories the most common. `below` and `above` are the nearest on each side; of dates,
        among the reference's. `levels` lists every category or special code that changes the
        decision.

        Numbers are tried from `tried_from` to `tried_to`: the reference's range, widened to the
        file's `min` and `max` and the person's value. No nearer multiple of `step` changes the
        decision. That is the unit of the reference's values, or else the default step, and at least
        1 or a tenth of the default step, whichever is less. Where a formula reads the feature, it
        grows tenfold beyond each 50,000 steps from the person's value.
        """
        return self._exactly(lambda own: what_if_runs.each_alone_table(own, row))

    def contrast(
        self, row: Any, other: Any = None, *, score: int | None = None, reveal: bool = False
    ) -> Ledger:
        """The exact ledger from `row` to another row, a plan, or the best-ranked comparator.

        The other row's values and identity are shown only with `reveal`. Of several scores, the
        default is the one on which `row` stands worst.
        """
        return self._noted(advice_runs.contrast, self._advisor, row, other, score, reveal)

    def reasons(
        self, row: Any, k: int = 4, *, against: Against = "cutoff", score: int | None = None
    ) -> Reasons:
        """The `k` principal reasons for a rejection, fixed features included.

        The ledger is averaged over the accepted reference rows near the "cutoff", over "all"
        accepted ones, or over "everyone".
        """
        return self._noted(advice_runs.reasons, self._advisor, row, k, against, score)

    def leaf_vectors(self, X: Any, *, score: int = 0) -> pd.DataFrame:
        """For each row, the bias and the value of its leaf in every tree: its score, unsummed."""
        return self._exactly(lambda own: advice_runs.leaf_vectors(own, _encoded(own, X), X, score))

    def audit(
        self,
        X: Any,
        groups: Any = None,
        cost: Cost = "max-percentile",
        budget: float | None = 0.3,
        max_changes: int | None = None,
        time_limit: float | None = 10,
        *,
        steady: bool | float = False,
        survival: float | None = None,
        limits: Entries | None = None,
        margin: float = 0.0,
        max_distance: float | None = None,
        bands: Mapping[str, Sequence[float]] | None = None,
        cross: bool = False,
        baseline: "Explainer | None" = None,
        decide_only: bool = False,
        confidence: float = 0.95,
        small_group: int = 30,
        sample: int = 1000,
        seed: int = 0,
        date: "str | datetime.date | None" = None,
        previous: "Audit | str | os.PathLike[str] | None" = None,
        plans: Any = None,
        issued_to: Any = None,
        folder: str | os.PathLike[str] | None = None,
        title: str = "Recourse audit",
        n_jobs: int | None = -1,
        progress: bool = True,
    ) -> "Audit":
        """Who has a way out, overall and by `groups`: column names, a Series or a frame.

        `X` may be a Dask frame. `baseline` is another model's explainer, to compare with on the
        same people. `decide_only` skips effort, realism and blocking limits, and is much faster.
        With `steady` or `survival`, only such plans count; `Audit.any_plan` counts any plan.

        `previous` is last time's audit, or its file or folder. `plans` are those issued then, to
        the applicants `issued_to`. `folder` is written with the report under its `title`, the JSON,
        the outcomes and a sample of proofs, for `verify`.
        """
        from treecourse.audit.scope import Scope
        from treecourse.runs.audit_pack import PackOptions
        from treecourse.runs.audit_runs import run_audit

        if not isinstance(baseline, Explainer | None):
            raise OptionError(f"baseline must be an Explainer, not a {type(baseline).__name__}.")
        ex = with_limits(self, limits)
        options = SearchOptions(
            cost,
            budget,
            max_changes,
            time_limit,
            margin,
            max_distance,
            steady=steady,
            survival=survival,
        )
        scope = Scope(options, bool(decide_only), confidence, small_group, sample, seed)
        advisors = tuple(
            one._advisor for one in (ex, baseline and with_limits(baseline, limits)) if one
        )
        pack = PackOptions(date, previous, plans, issued_to, folder, title)
        arguments = advisors, scope, X, groups, bands, cross, n_jobs, progress, pack
        return ex._noted(run_audit, *arguments, also=baseline._notes if baseline else ())

    def judge(
        self,
        X: Any,
        edited: Any,
        cost: Cost = "percentile",
        time_limit: float | None = 10,
        *,
        on: str | None = None,
        steady: bool | float = False,
        limits: Entries | None = None,
        n_jobs: int | None = -1,
    ) -> "Judgement":
        """How another tool's `edited` rows fare: valid, allowed, cheap and realistic?

        They are matched to the applicants `X` by the column `on`, by index, or else by position.
        With `steady`, it is also counted how many of them are steady.
        """
        from treecourse.runs.judgement_runs import run_judge

        ex = with_limits(self, limits)
        options = SearchOptions(cost, time_limit=time_limit, steady=steady)
        return ex._noted(run_judge, ex._advisor, X, edited, on, options, n_jobs)

    def report(
        self,
        row: Any,
        cost: Cost = "percentile",
        budget: float | None = None,
        max_changes: int | None = None,
        time_limit: float | None = 10,
        *,
        steady: bool | float = False,
        survival: float | None = None,
        limits: Entries | None = None,
        margin: float = 0.0,
        max_distance: float | None = None,
        name: str | None = None,
        plans: int = 3,
        reasons: int = 4,
    ) -> "ApplicantReport":
        """One applicant's page and letter, with at most so many `plans` and `reasons`."""
        from treecourse.results.applicant_report import ApplicantReport

        ex = with_limits(self, limits)
        options = SearchOptions(
            cost,
            budget,
            max_changes,
            time_limit,
            margin,
            max_distance,
            steady=steady,
            survival=survival,
        )
        count = checked_count("plans", plans, 1)
        return ApplicantReport(
            None if pd.isna(name) is True else str(name),
            ex.reasons(row, checked_count("reasons", reasons, 1)),
            ex._noted(advice_runs.plan_alternatives, ex._advisor, row, options, count),
        )

    def notice(
        self,
        row: Any,
        fields: Mapping[str, Any] | None = None,
        *,
        style: str = "us",
        against: Against = "cutoff",
        reasons: int = 4,
        score_range: tuple[float, float] | None = None,
        offer: str | None = None,
        offer_by: str | None = None,
        skip_doubtful: bool = False,
        limits: Entries | None = None,
        **search: Any,
    ) -> "Notice":
        """A notice for one applicant, in the "us" or "eu" style, with the lender's own `fields`.

        `offer` and `offer_by` name the amount and the term of a counter-offer. `search` holds the
        options of `recourse` for the advice, which is steady unless `steady=False`.
        `skip_doubtful` leaves out a reason that may be untrue, which otherwise holds the notice.
        """
        from treecourse.runs import notice_runs as runs

        asked = runs.NoticeOptions(
            style, against, reasons, score_range, offer, offer_by, skip_doubtful
        )
        ex, advice = with_limits(self, limits), runs.advice_options(search)
        return ex._noted(runs.notice_one, ex._advisor, row, advice, asked, fields)

    def notices(
        self,
        X: Any,
        fields: Mapping[str, Any] | None = None,
        *,
        field_columns: Mapping[str, str] | None = None,
        style: str = "us",
        against: Against = "cutoff",
        reasons: int = 4,
        score_range: tuple[float, float] | None = None,
        offer: str | None = None,
        offer_by: str | None = None,
        skip_doubtful: bool = False,
        limits: Entries | None = None,
        n_jobs: int | None = -1,
        progress: bool = True,
        **search: Any,
    ) -> "Notices":
        """`notice` for every row. `field_columns` maps fields to columns of the table."""
        from treecourse.runs import notice_runs as runs

        if dask_tasks.is_dask(X):
            raise OptionError(
                "Notices are made in memory. Compute the Dask frame, or a part of it."
            )
        asked = runs.NoticeOptions(
            style, against, reasons, score_range, offer, offer_by, skip_doubtful
        )
        ex, advice = with_limits(self, limits), runs.advice_options(search)
        rest = fields, field_columns, n_jobs, progress
        return ex._noted(runs.notice_many, ex._advisor, X, advice, asked, *rest)

    def to_dict(self) -> dict[str, Any]:
        """As strict JSON: the columns, what can change, the cutoff and the fingerprints."""
        return result_dict("explainer", decision_runs.explainer_data(self._advisor), self._notes)

    def __repr__(self) -> str:
        decision, space = self._advisor.decision, self._advisor.space
        return (
            f"<Explainer: {decision.description}; desired {decision.desired!r}; "
            f"{int(space.changeable.sum())} of {len(space.features)} features can change; "
            f"{len(space.reference):,} reference rows>"
        )

    def _noted(
        self, run: Callable[..., Result], *arguments: Any, also: Sequence[str] = ()
    ) -> Result:
        """The result of `run`, with the notes of building the explainer and those of this call."""
        with collected() as notes:
            notes += dict.fromkeys([*self._notes, *also])
            result: Any = with_exact_tables(self._advisor, run, *arguments)
        return replace(result, notes=tuple(notes)) if notes else result

    def _exactly(self, run: Callable[[Advisor], Result]) -> Result:
        return with_exact_tables(self._advisor, run, self._advisor)


def _encoded(advisor: Advisor, X: Any) -> Floats:
    if is_row(X):
        values = advisor.space.schema.encode_row(X)[None]
    else:
        values, errors = advisor.space.schema.encode(X, what="the table")
        if errors:
            raise DataError(f"Row {min(errors) + 1} of the table: {errors[min(errors)]}")
    check_derived(advisor.space, values, what="the table")
    check_filled(advisor.space, values, what="the table")
    return values


def with_limits(explainer: Explainer, limits: Entries | None) -> Explainer:
    """For the package's own use: the explainer that a rewritten action file would give."""
    if limits is None:
        return explainer
    other = copy(explainer)
    with collected() as notes:
        other._advisor = limited(explainer._advisor, limits)
    other._notes = (*explainer._notes, *notes)
    return other


def advisor_of(explainer: Explainer) -> Advisor:
    """For the package's own use: users never hold an advisor."""
    return explainer._advisor
