"""What each route gives, for the OpenAPI description. Later releases may add keys."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from treecourse.results.plan import StatusName

Figure = float | Literal["inf", "-inf"] | None
Value = float | str | bool | None
Measure = Literal["probability", "prediction", "score"]


class ErrorPart(BaseModel):
    message: str
    field: str | None = Field(description="The offending value's path, as applicant.income.")


class ErrorAnswer(BaseModel):
    error: ErrorPart


class HealthAnswer(BaseModel):
    status: Literal["ok"]
    running: int
    waiting: int


class FingerprintsPart(BaseModel):
    model: str
    actions: str = Field(description="Of the server's actions, without a request's own limits.")
    policy: str | None


class ResultPart(BaseModel):
    format: str
    version: int
    notes: list[str]


class ResultAnswer(ResultPart):
    fingerprints: FingerprintsPart


class ColumnPart(BaseModel):
    name: str
    label: str
    unit: str | None
    kind: Literal["number", "category"]
    levels: list[Value] | None
    special: list[Value] = Field(description="Codes that are not quantities.")
    allows_missing: bool
    required: bool
    range: list[float] | None = Field(description="The reference's least and greatest value.")
    step: float | None
    changeable: bool
    how: Literal["direct", "derived", "time", "fixed"]
    change: Literal["fixed", "any", "increase", "decrease"]
    formula: str | None
    protected: bool
    group: str | None = Field(description="The label of the dummies that it is one of.")
    limits: dict[str, Any] = Field(description="Its entry in the action file.")


class MovePart(BaseModel):
    """A step that a plan could hold, with the limits that rule it out, or make it dearer."""

    label: str
    features: list[str]
    cannot: dict[str, Any]
    hard: dict[str, Any] | None
    bounds: list[dict[str, Any]]
    levels: list[Value] | None


class ModelAnswer(ResultAnswer):
    description: str
    desired: Value
    measure: Measure
    higher_is_better: bool
    cutoff: Figure = Field(description="In points if there is a scale.")
    scale: dict[str, float] | None
    replicas: int
    columns: list[ColumnPart]
    moves: list[MovePart]
    lasting: dict[str, Value] = Field(description="The options that ask for plans that last.")
    offer: dict[str, str | None] | None
    applicants: int
    options: dict[str, Value]


class ApplicantPart(BaseModel):
    id: str
    accepted: bool | None = Field(description="Null if the row cannot be scored.")
    applicant: dict[str, Value]


class ApplicantsAnswer(ResultAnswer):
    total: int
    offset: int
    applicants: list[ApplicantPart]


class DeclinePart(BaseModel):
    code: str | None
    text: str | None
    when: str
    is_open: bool
    lacking: list[str]


class StandingPart(BaseModel):
    points: Figure
    cutoff: Figure = Field(description="This person's; in points if there is a scale.")
    score_passes: bool
    declines: list[DeclinePart]


class ReasonPart(BaseModel):
    code: str | None
    text: str
    is_knock_out: bool
    features: list[str]
    contribution: Figure
    remark: str = Field(description="Says so where the reason rests on a missing value.")


class DecisionAnswer(StandingPart, ResultAnswer):
    accepted: bool
    measure: Measure
    probability: Figure
    score_range: list[Figure] = Field(description="Of the reference, in the cutoff's unit.")
    higher_is_better: bool
    words: dict[str, Any] = Field(description="Sentences for a screen.")
    reasons: list[ReasonPart]
    applicant: dict[str, Value]


class ChangePart(BaseModel):
    before: Value
    after: Value
    label: str
    unit: str | None
    kind: Literal["direct", "wait", "derived"]
    text: str


class StepPart(BaseModel):
    text: str
    features: list[str]
    cost: Figure
    months: int | None = None
    furthest: dict[str, Value] | None = None
    safe_range: dict[str, Value] | None = None


class LimitPart(BaseModel):
    subject: str
    key: str
    text: str


class WhyNotPart(ResultPart):
    best_probability: Figure
    best_points: Figure = None
    is_best_proved: bool
    blocking: list[LimitPart] = Field(description="Lifting any one of these opens a way.")
    undecided: list[LimitPart]
    measure: Measure
    cutoffs: list[Figure]
    text: str | None = None


class PlanPart(ResultPart):
    status: StatusName = Field(description="optimal and impossible are proved.")
    cost: Figure
    lower_bound: Figure
    probability_before: Figure
    probability: Figure
    message: str | None
    changes: dict[str, ChangePart]
    steps: list[StepPart]
    derived: list[str]
    measure: Measure
    cutoffs: list[Figure]
    method: str
    options: dict[str, Value]
    limits: dict[str, Any] | None = None
    probed: list[str] | None = None
    points_before: Figure = None
    points: Figure = None
    policy: dict[Literal["before", "after"], StandingPart | None] | None = None
    survival: float | None = None
    replicas: dict[str, Value] | None = None
    most_durable: "PlanPart | None" = None
    why_not: WhyNotPart | None = None
    distance: Figure = None
    steady: bool | None = None
    words: dict[str, Any] | None = None
    text: str | None = None


class PlanAnswer(PlanPart, ResultAnswer):
    pass


class WhatIfAnswer(PlanAnswer):
    applicant: dict[str, Value] = Field(description="With the changes.")


class PlansAnswer(ResultAnswer):
    counts: dict[str, int]
    index: list[int]
    plans: list[PlanPart] = Field(description="Without any plan, the one entry says why.")


class OfferPart(BaseModel):
    term: Value
    amount: float | None
    accepted_from: float | None
    smaller_accepted: bool | None
    probability: Figure
    points: Figure
    text: str


class OffersAnswer(ResultAnswer):
    amount: str
    by: str | None
    offers: list[OfferPart]


class AlonePart(BaseModel):
    feature: str
    label: str
    value: Value
    nearest: Value
    below: Value
    above: Value
    levels: list[Value]
    tried_from: Figure
    tried_to: Figure
    step: Figure
    text: str


class AloneAnswer(ResultAnswer):
    features: list[AlonePart]


class NoticeAnswer(ResultAnswer, extra="allow"):
    """With all else that a template can use."""

    style: Literal["us", "eu"]
    accepted: bool
    reasons: list[dict[str, Any]]
    lender: dict[str, Any] = Field(description="Not for the applicant: status, flags and sums.")
    text: str
    html: str


class CaseAnswer(BaseModel, extra="allow"):
    """A case file for `treecourse verify`. Its digest covers it, so nothing is added."""

    format: Literal["treecourse-case"]
    version: int
    model: dict[str, Any]
    row: dict[str, Value]
    plan: dict[str, Any]
    ledger: dict[str, Any]
    proof: dict[str, Any] | None = None
    digest: str
