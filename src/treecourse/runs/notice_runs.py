"""From users' rows to notices. Reasons and scores are found for all rows at once."""

import datetime
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from treecourse.advice.advisor import Advisor
from treecourse.advice.each_alone import each_alone
from treecourse.advice.offers import offers
from treecourse.advice.options import SearchOptions
from treecourse.arrays import Floats
from treecourse.audit.group_columns import named_columns
from treecourse.checks import checked_count, checked_number
from treecourse.columns import UNSEEN
from treecourse.errors import OptionError, suggestion
from treecourse.ledger.grounds import Grounds, grounds_of
from treecourse.ledger.reasons import Against, checked_against
from treecourse.models.policy.standing import cutoffs_for
from treecourse.notes import muted
from treecourse.report.applicant_facts import advice_facts
from treecourse.report.notice_facts import STYLES, ScoreFacts, notice_facts, notice_flags
from treecourse.report.plan_text import cutoffs_of, measure_of
from treecourse.report.reason_text import LenderFlag, reason_flags, stated_reasons
from treecourse.report.step_text import special_text
from treecourse.results.notice import Notice, Notices
from treecourse.results.plan import Plan, inputs_of, steps_of
from treecourse.runs.advice_runs import plan_many, plan_one
from treecourse.runs.what_if_runs import alone_text, offer_entries
from treecourse.tables.names import listing, tidy

MAX_FIELDS, MAX_FIELD_LENGTH = 100, 10_000


@dataclass(frozen=True)
class NoticeOptions:
    style: str = "us"
    against: Against = "cutoff"
    reasons: int = 4
    score_range: tuple[float, float] | None = None
    offer: str | None = None  # the feature that holds the amount
    offer_by: str | None = None
    skip_doubtful: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.style, str) or self.style not in STYLES:
            hint = suggestion(self.style, [*STYLES])
            raise OptionError(f"style must be 'us' or 'eu', not {self.style!r:.40}.{hint}")
        checked_against(self.against)
        object.__setattr__(self, "reasons", checked_count("reasons", self.reasons, 1))
        if self.offer is None and self.offer_by is not None:
            raise OptionError("offer_by goes with offer, which names the amount.")
        if self.score_range is not None:
            object.__setattr__(self, "score_range", _checked_range(self.score_range))


def advice_options(given: Mapping[str, Any]) -> SearchOptions:
    known = [*SearchOptions(steady=True).to_dict(), "survival"]
    for name in given.keys() - known:
        raise OptionError(f"A notice has no option {name!r}.{suggestion(name, known)}")
    return SearchOptions(**{"steady": True, **given})


def notice_one(
    advisor: Advisor, row: Any, search: SearchOptions, asked: NoticeOptions, fields: Any
) -> Notice:
    given = checked_fields(fields)
    plans = [plan_one(advisor, row, search)]
    _prove_stuck(plans, search, lambda _, plain: [plan_one(advisor, row, plain)])
    return next(_notices(advisor, plans, asked, [given]))


def notice_many(
    advisor: Advisor,
    table: Any,
    search: SearchOptions,
    asked: NoticeOptions,
    fields: Any,
    columns: Any,
    n_jobs: int | None,
    progress: bool,
) -> Notices:
    """`columns` names the column of each field that differs by row. An empty cell gives way."""
    table, shared = advisor.space.schema.frame(table), checked_fields(fields)
    own = [dict(shared) for _ in range(len(table))]
    for key, column in checked_fields(columns, "field_columns").items():
        for given, cell in zip(
            own, named_columns(table, [column]).iloc[:, 0].tolist(), strict=True
        ):
            given |= {key: text} if (text := _field_text(cell)[:MAX_FIELD_LENGTH]) else {}
    plans = list(plan_many(advisor, table, search, n_jobs, progress))
    _prove_stuck(
        plans,
        search,
        lambda stuck, plain: plan_many(advisor, table.iloc[stuck], plain, n_jobs, False),
    )
    readable = [place for place, plan in enumerate(plans) if plan.status != "error"]
    made = _notices(advisor, [plans[p] for p in readable], asked, [own[p] for p in readable])
    notices = (
        Notice("error", asked.style, p) if p.status == "error" else next(made) for p in plans
    )
    return Notices(tuple(notices), table.index)


def _prove_stuck(
    plans: list[Plan],
    search: SearchOptions,
    answer: Callable[[list[int], SearchOptions], Sequence[Plan]],
) -> None:
    """Someone with no plan at all must not be told that an unsteady one might work."""
    stuck = [place for place, plan in enumerate(plans) if plan.status == "impossible"]
    if search.steady and stuck:
        with muted():  # the first search gave the notes
            for place, plain in zip(stuck, answer(stuck, search.plain()), strict=True):
                if plain.status == "impossible":
                    plans[place] = plain


def checked_fields(fields: Any, what: str = "fields") -> dict[str, str]:
    """As text, without the empty ones."""
    if not isinstance(fields, Mapping | pd.Series | None):
        raise OptionError(
            f'{what} must be a dictionary, such as {{"date": ...}}, not {fields!r:.40}.'
        )
    if fields is not None and len(fields) > MAX_FIELDS:
        raise OptionError(f"There are {len(fields):,} {what}; the limit is {MAX_FIELDS}.")
    texts: dict[str, str] = {}
    for key, value in () if fields is None else fields.items():
        if not (isinstance(key, str) and tidy(key)):
            raise OptionError(f"In {what}, each name must be text, not {key!r:.40}.")
        if isinstance(value, Mapping | list | tuple | set | np.ndarray | pd.Series):
            raise OptionError(
                f"In {what}, {key!r} must be one value, not a {type(value).__name__}."
            )
        if len(text := _field_text(value)) > MAX_FIELD_LENGTH:
            raise OptionError(f"In {what}, {key!r} has over {MAX_FIELD_LENGTH:,} characters.")
        texts |= {tidy(key): text} if text else {}
    return texts


def _field_text(value: Any) -> str:
    """An address keeps its lines."""
    if not isinstance(value, str):
        if pd.isna(value) is True:
            return ""
        if isinstance(value, datetime.datetime) and value.time() == datetime.time():
            value = value.date()
        elif isinstance(value, float) and value.is_integer():
            value = int(value)
    return "\n".join(filter(None, map(tidy, str(value).splitlines())))


def _checked_range(given: Any) -> tuple[float, float]:
    if isinstance(given, list | tuple) and len(given) == 2:
        low, high = (checked_number("score_range", end, -math.inf) for end in given)
        if -math.inf < low < high < math.inf:
            return low, high
    raise OptionError(f"score_range is the lowest and the highest score, not {given!r:.40}.")


def _notices(
    advisor: Advisor, plans: Sequence[Plan], asked: NoticeOptions, fields: Sequence[dict[str, str]]
) -> Iterator[Notice]:
    rows = np.array([inputs_of(plan).before for plan in plans])
    if asked.offer is not None and all(plan.status == "accepted" for plan in plans):
        offers(advisor, rows[0], None, asked.offer, asked.offer_by)  # refuses a wrong name
    grounds = grounds_of(
        advisor.comparators, rows, asked.against, asked.reasons, asked.skip_doubtful
    )
    scores = _scores(advisor, plans, rows, grounds, asked.score_range)
    has_policy = advisor.decision.policy is not None
    unlabelled = {f.name for f in advisor.space.features if not f.spec.label}
    for plan, own, score, given in zip(plans, grounds, scores, fields, strict=True):
        reasons = stated_reasons(own)
        options = inputs_of(plan).options.to_dict() | {"limits": advisor.limits}
        facts = notice_facts(given, reasons, score, plan.status, options, has_policy)
        facts |= {"plans": [], "offers": [], "alone": []}
        flags = [*_disputed(plan, facts["accepted"])]
        if not facts["accepted"]:
            printed = _add_ways_out(facts, plan, asked, options, has_policy)
            printed += [name for one in own.knock_outs for name in one.decline.lacking]
            raw = [name for name in dict.fromkeys(printed) if name in unlabelled]
            flags += reason_flags(own, asked.against)
            flags += _unseen(advisor, inputs_of(plan).before)
            flags += _alone_flags(advisor, facts["alone"])
            flags += notice_flags(given, asked.style, score, raw)
        status = "accepted" if facts["accepted"] else "ready"
        status = "held" if any(flag.holds for flag in flags) else status
        yield Notice(status, asked.style, plan, reasons, tuple(flags), facts, own)


def _add_ways_out(
    facts: dict[str, Any], plan: Plan, asked: NoticeOptions, options: Any, has_policy: bool
) -> list[str]:
    """Add the plan, the offers and each feature alone. Returns the features that they name."""
    case, printed = inputs_of(plan), []
    if plan.has_plan:
        steps = steps_of(plan)
        data = {
            "steps": steps,
            "options": options,
            "steady": plan.steady,
            "survival": plan.survival,
        }
        facts["plans"] = [advice_facts(data, has_policy)]
        printed += [
            s["features"][0] for s in steps if len(s["features"]) == 1 and "months" not in s
        ]
    if asked.offer is None and asked.style != "eu":
        return printed
    advisor, space = case.advisor, case.advisor.space
    question = advisor, case.before, case.raw_row() if advisor.decision.is_live else None
    if asked.offer is not None:
        found = [
            one for one in offers(*question, asked.offer, asked.offer_by) if one.row is not None
        ]
        facts["offers"] = offer_entries(space, found, asked.offer, asked.offer_by)
        printed += [asked.offer, asked.offer_by or asked.offer] * bool(found)
    for one in each_alone(*question) if asked.style == "eu" else ():
        entry = {key: getattr(one, key) for key in ("label", "value", "nearest", "below", "above")}
        entry["features"] = [space.features[column].name for column in one.columns]
        entry["changes_decision"] = one.nearest is not None
        facts["alone"].append(entry | {"text": alone_text(space, one, False)})
        printed.append(one.name)
    return printed


def _disputed(plan: Plan, is_accepted: bool) -> Iterator[LenderFlag]:
    if is_accepted != (plan.status == "accepted"):
        text = "The model's own predict and its trees disagree on this row, at the very cutoff."
        yield LenderFlag("disputed", text, (), True)


def _unseen(advisor: Advisor, row: Floats) -> Iterator[LenderFlag]:
    features = advisor.space.features
    if names := tuple(f.name for f in features if f.column.is_text and row[f.index] == UNSEEN):
        text = f"The model has not seen this row's {listing(names)}. Check the spelling."
        yield LenderFlag("unseen", text, names)


def _alone_flags(advisor: Advisor, entries: Sequence[Any]) -> Iterator[LenderFlag]:
    policy = advisor.decision.policy
    deciding = (name for one in entries if one["changes_decision"] for name in one["features"])
    if names := tuple(name for name in deciding if policy and name in policy.protected):
        text = (
            f"The notice says that {listing(names)}, which is protected, would alone have decided."
        )
        yield LenderFlag("protected", text, names, True)
    if names := tuple(one["features"][0] for one in entries if _prints_code(advisor, one)):
        text = f"A special code of {listing(names)} is printed. Give it words in `special_labels`."
        yield LenderFlag("unlabelled", text, names)


def _prints_code(advisor: Advisor, entry: Mapping[str, Any]) -> bool:
    feature = advisor.space.features[advisor.space.schema.index(entry["features"][0])]
    if feature.column.is_text or not entry["changes_decision"]:
        return False
    codes = (code for code in feature.special if not feature.special_label(code))
    return any(special_text(feature, code) in entry["text"] for code in codes)


def _scores(
    advisor: Advisor,
    plans: Sequence[Plan],
    rows: Floats,
    grounds: Sequence[Grounds],
    stated: tuple[float, float] | None,
) -> Iterator[ScoreFacts]:
    """Without a range from the lender, that of the reference is widened to hold each score."""
    decision, measure = advisor.decision, measure_of(advisor.decision)
    is_low = decision.is_regression and decision.desired == "low"
    values = np.array([plan.probability_before for plan in plans], float)
    if decision.policy is not None:
        cutoffs = cutoffs_for(decision, rows)
    else:
        general = cutoffs_of(decision, 0.0) or [np.nan]
        cutoffs = np.full(len(rows), min(general) if is_low else max(general))
    if stated is None and measure == "probability" and decision.scale is None:
        stated = 0.0, 1.0
    low, high = stated or advisor.comparators.score_range
    if decision.scale is not None:
        values = decision.scale.points_for(values)
    measure = "points" if decision.scale is not None or measure == "score" else measure
    for value, cutoff, own in zip(values.tolist(), cutoffs.tolist(), grounds, strict=True):
        is_widened = stated is None and math.isfinite(value)
        ends = (min(low, value), max(high, value)) if is_widened else (low, high)
        needed = None if math.isnan(cutoff) else cutoff
        yield ScoreFacts(measure, value, needed, *ends, stated is None, is_low, own.score_passes)
