"""What each route is sent. `description` fills in the model's own columns."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from treecourse.actions.costs import Cost
from treecourse.actions.spec import MAX_MONTHS, FeatureSpec, NotNegative

MOST_PLANS = 10

Share = Annotated[float, Field(gt=0, le=1)]
Extra = Literal["why_not", "safe_ranges", "steady", "distance", "text", "words"]


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class LimitEntry(FeatureSpec):
    """As under [features]. The entry named "[time]" takes the last two keys alone."""

    max_months: int | None = Field(default=None, strict=True, ge=0, le=MAX_MONTHS)
    cost_per_month: NotNegative | None = None


class OfferOptions(Question):
    limits: dict[str, LimitEntry] | None = Field(
        default=None, description="Entries as under [features], laid over the action file's."
    )


class PlanOptions(OfferOptions):
    """As in `Explainer.recourse`. What is left out is as the server was started."""

    cost: Cost = "percentile"
    budget: float | None = Field(default=None, ge=0)
    max_changes: int | None = Field(default=None, ge=0, le=1_000_000)
    time_limit: float = Field(
        default=10, gt=0, description="Seconds, up to the server's own limit."
    )
    margin: float = Field(default=0, ge=0)
    max_distance: float | None = Field(default=None, ge=0)
    steady: bool | Share = False
    survival: Share | None = None


class RecourseOptions(PlanOptions):
    method: Literal["exact", "coach", "coach-once", "coach-arbitrary"] = "exact"


class RowQuestion(Question):
    applicant: dict[str, Any]
    changes: dict[str, Any] = Field({}, description="Made first; derived features follow.")


class RecourseQuestion(RowQuestion):
    options: RecourseOptions = Field(default_factory=RecourseOptions)
    include: list[Extra] = Field([], description="Further keys, most of which take more searches.")


class WhatIfQuestion(RecourseQuestion):
    changes: dict[str, Any]


class AlternativesQuestion(RowQuestion):
    options: PlanOptions = Field(default_factory=PlanOptions)
    include: list[Extra] = []
    k: int = Field(3, ge=1, le=MOST_PLANS, description="The most plans to give.")


class OffersQuestion(RowQuestion):
    options: OfferOptions = Field(default_factory=OfferOptions)
    amount: str | None = Field(
        default=None, description="A feature. Default: the server's --offer."
    )
    by: str | None = Field(default=None, description="The term. Default: the server's --offer-by.")


class NoticeQuestion(RowQuestion):
    options: PlanOptions = Field(default_factory=PlanOptions)
    style: Literal["us", "eu"] = "us"
    fields: dict[str, str] = Field({}, description="Such as name, date, lender and address.")
    reasons: int = Field(4, ge=1, le=1000)
    against: Literal["cutoff", "everyone", "all"] = "cutoff"
    skip_doubtful: bool = Field(False, description="Leave out a reason that may be untrue.")
    score_range: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    offer: str | None = Field(default=None, description="A feature. Default: the server's --offer.")
    offer_by: str | None = None


class CaseQuestion(RowQuestion):
    options: PlanOptions = Field(default_factory=PlanOptions)
    proof: bool = Field(True, description="A proof holds the model's trees.")
    plan: int | None = Field(
        None, ge=0, lt=MOST_PLANS, description="A place among the alternatives, from 0."
    )


class ApplicantsQuestion(Question):
    search: str = Field("", description="A part of the id, in any letter case.")
    offset: int = Field(0, ge=0, le=10**12)
    count: int = Field(20, ge=1, le=200)
