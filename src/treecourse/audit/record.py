"""An audit as plain data: what its JSON file holds, and what its report is made from."""

import hashlib
import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from treecourse.actions.costs import Cost
from treecourse.errors import DataError
from treecourse.files import FilePath, read_text
from treecourse.pickles import former_names

FORMAT = "treecourse-audit"
FORMAT_VERSION = 2  # version 1 lacks the keys that have a default, but for the full audit's
_MAX_BYTES = 256 * 2**20

Count = Annotated[int, Field(ge=0, lt=2**63)]
Share = Annotated[float, Field(ge=0, le=1)]
Cell = bool | int | float | str | None
Histogram = dict[Annotated[str, Field(pattern=r"^-?\d+(\.\d+)?(e[-+]\d+)?$")], Count]  # by cost


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """A field that is newer than the pickle takes its default."""
        super().__setstate__(state)
        for name, field in type(self).model_fields.items():
            if name not in vars(self):
                vars(self)[name] = field.get_default(call_default_factory=True)


class Figures(Part):
    """A share counts the proved cases; its `_max` adds the unknown ones. Errors are in neither."""

    rows: Count
    accepted: Count
    rejected: Count
    with_recourse: Count
    without_recourse: Count
    unknown: Count
    errors: Count
    acceptance_rate: Share | None
    recourse_ratio: Share | None
    recourse_ratio_max: Share | None
    recourse_ratio_ci_low: Share | None
    recourse_ratio_ci_high: Share | None
    rejected_with_recourse: Share | None
    rejected_with_recourse_max: Share | None
    rejected_with_recourse_ci_low: Share | None
    rejected_with_recourse_ci_high: Share | None
    median_cost: float | None


class Group(Figures):
    column: str
    group: str
    small: bool
    impact_ratio: float | None = None  # its acceptance rate over the best group's
    impact_ratio_ci_low: float | None = None
    impact_ratio_ci_high: float | None = None


class Gap(Part):
    """The widest difference between two groups of one column."""

    column: str
    measure: Literal["rejected_with_recourse", "recourse_ratio"]
    highest: str
    lowest: str
    gap: Share  # between the proved shares
    gap_min: Share  # however the unknown rows fall
    gap_max: Share
    ci_low: Share
    ci_high: Share
    small: bool  # whether small groups took part, for want of two large ones


class Point(Part):
    budget: float | None  # None for no limit
    with_recourse: Count
    unknown: Count
    rejected_with_recourse: Share
    rejected_with_recourse_max: Share


class Bin(Part):
    low: float
    high: float
    count: Count


class Spread(Part):
    count: Count
    median: float
    p90: float
    bins: Annotated[tuple[Bin, ...], Field(min_length=1)]


class Effort(Spread):
    proved_cheapest: Count
    mean_changes: float


class Realism(Spread):
    """Distances to the nearest accepted reference row, for `count` of the plans."""

    out_of: Count
    real: Spread  # the same for real accepted applicants
    unusual: Share  # of the plans: further out than 95% of those


class Use(Part):
    feature: str
    label: str
    plans: Count
    share: Share


class Blocker(Part):
    subject: str
    key: str
    text: str
    opens: Count
    undecided: Count
    share: Share


class Blockers(Part):
    """What lifting each limit alone would do for `count` of the people without recourse."""

    count: Count
    out_of: Count
    no_single_limit: Count
    limits: tuple[Blocker, ...]


class Settings(Part):
    cost: Cost
    budget: float | None
    max_changes: int | None
    time_limit: float | None
    margin: float
    max_distance: float | None
    steady: bool | float = False
    survival: Share | None = None
    replicas: str | None = None  # their fingerprint, if they were used
    limits: dict[str, dict[str, Any]] = {}  # laid over the action file
    bands: dict[str, tuple[float, ...]] = {}  # the edges of every group column
    cross: bool = False
    decide_only: bool
    confidence: Share
    small_group: Count
    sample: Count
    seed: Count


class Declined(Part):
    """The people whom one knock-out declines, or any of them where `when` is None."""

    column: str | None  # None for everyone
    group: str | None
    code: str | None = None
    text: str | None = None
    when: str | None = None
    people: Count
    score_passes: Count  # of those people
    with_recourse: Count
    without_recourse: Count


class PolicyFacts(Part):
    fingerprint: str
    sets_cutoff: bool
    lines: tuple[str, ...]  # the policy in words


class ModelFacts(Part):
    description: str
    fingerprint: str
    desired: str
    threshold: float | None
    is_regression: bool
    confirmed_by_library: bool
    reference_rows: Count
    policy: PolicyFacts | None = None
    probed: list[str] = []  # the steps that are known only by what they gave


class Action(Part):
    label: str
    text: str


class Declared(Part):
    """The action file in words."""

    changeable: tuple[Action, ...]
    fixed: tuple[str, ...]
    rules: tuple[str, ...]
    unaffordable: dict[str, float] = {}  # the least cost of each action that the budget rules out
    fingerprint: str


class BaselineChange(Part):
    """From the baseline model to the audited one, on the rows that both could score."""

    transitions: dict[str, dict[str, Count]]  # outcome before: outcome now: people
    rows: Count
    gained: Count  # proved without a way out before; accepted or with recourse now
    lost: Count
    recourse_ratio_change_min: float  # however the unknown rows fall
    recourse_ratio_change_max: float
    ci_low: float
    ci_high: float


class RowError(Part):
    row: Count  # from 1
    message: str


class Lasting(Part):
    """Of a sample of the people with recourse, those with a steady plan."""

    column: str | None  # None for everyone
    group: str | None
    examined: Annotated[Count, Field(gt=0)]
    with_recourse: Count
    unknown: Count
    share: Share
    share_max: Share
    ci_low: Share
    ci_high: Share


class Difference(Part):
    """A share that chance does not explain, beside that of the others or of the previous audit."""

    column: str | None  # None for everyone
    group: str | None
    measure: Literal["acceptance", "recourse", "lasting", "effort"]
    against: Literal["others", "previous"]
    count: Count
    unknown: Count
    out_of: Annotated[Count, Field(gt=0)]
    other: Count
    other_unknown: Count
    other_out_of: Annotated[Count, Field(gt=0)]
    p_value: Share  # corrected for the number of comparisons


class Tallied(Part):
    column: str | None  # None for everyone
    group: str | None
    people: dict[str, Count]  # by outcome
    costs: Histogram  # of the plans within the budget
    digest: str  # the sum of its rows' digests


class Outcomes(Part):
    """All that the figures are worked out from, without anyone's row."""

    groups: Annotated[tuple[Tallied, ...], Field(min_length=1)]  # everyone first
    costs: Histogram  # of every plan found, beyond the budget too
    lower_bounds: Histogram
    steady: dict[str, str]  # by row number from 1, the outcomes of the sample for `lasting`


class Inputs(Part):
    """Digests. The replicas' is in the settings, and the plans' with their counts."""

    model: str  # apart from its cutoff and the policy
    actions: str
    policy: str | None
    reference: str
    applicants: str
    groups: str | None
    layout: str | None = None  # the columns and levels that those of the tables depend on
    previous: str | None = None
    columns: list[dict[str, Any]]  # with these two, the model can be read without the reference
    desired_position: int


class Changed(Part):
    """Since the previous audit. None where that one does not record enough to tell."""

    model: bool | None
    cutoff: bool
    policy: bool
    actions: bool
    reference: bool | None
    applicants: bool | None
    settings: tuple[str, ...]


class Honoured(Part):
    """What today's decision makes of plans that were issued before."""

    issued: Count
    honoured: Count
    rejected: Count
    declined: Count  # of the rejected, those whom only a knock-out rejects
    unreadable: Count
    unmatched: Count  # their applicants were not found
    digest: str


class Criterion(Part):
    """A feature lies from `min` to `max`, if either is given, or has one of the `values`."""

    feature: str
    label: str
    unit: str | None
    min: float | None
    max: float | None
    values: tuple[Cell, ...]  # None for a missing one
    codes: tuple[Cell, ...]  # those of them that are special codes


class StuckSegment(Part):
    """People who meet every condition. The counts are of rows that had no part in finding it."""

    conditions: tuple[Criterion, ...]
    rejected: Count
    without_recourse: Count
    unknown: Count
    ci_low: Share  # of the share without recourse
    ci_high: Share
    proved: bool  # that nobody in it has a plan, whatever their other values
    limit: str | None = None
    is_knock_out: bool = False  # that limit is one, which declines nearly all of them
    opens: Count = 0  # a way for so many of the `tried`, when it alone is lifted
    tried: Count
    undecided: Count


class Segments(Part):
    found_on: Count  # of the rejected
    counted_on: Count  # others of the rejected
    without_recourse: Count  # among those others
    covered: Count  # of these, by any rule
    rules: tuple[StuckSegment, ...]


class Dip(Part):
    """A move that lowers the score."""

    row: Count | None  # from 1; None for a person whom the search made up
    old: Cell  # a value, a level, or the months waited
    new: Cell
    unit: str | None
    person: dict[str, Cell] = {}  # before the move. An audit holds no real applicant's row.
    probabilities: tuple[float, float]  # before and after; a regressor's predictions
    points: tuple[float, float] | None


class Direction(Part):
    feature: str
    label: str
    change: Literal["increase", "decrease", "wait"]
    lowers_score: bool | None  # False is proved, and None is undecided
    why_undecided: str | None
    turned: Count  # from accepted to rejected
    by_policy: Count  # of those, by a knock-out or the cutoff of a segment
    undecided: Count
    real: Dip | None  # the largest drop among the people searched
    made_up: Dip | None  # a larger one
    is_worst: bool  # it is proved that nobody has a larger drop than those


class Protected(Part):
    feature: str
    label: str
    is_read: bool
    to_rejected: Count
    to_accepted: Count
    undecided: Count


class Behaviour(Part):
    accepted: Count  # the people examined
    rejected: Count
    directions: tuple[Direction, ...]
    protected: tuple[Protected, ...]


class Record(Part):
    format: str = FORMAT
    version: int = FORMAT_VERSION
    release: str
    date: str | None = None
    summary: Figures
    groups: tuple[Group, ...]
    gaps: tuple[Gap, ...]
    comparisons: Count | None = None
    differences: tuple[Difference, ...] = ()
    lasting: tuple[Lasting, ...] = ()
    curve: tuple[Point, ...] = ()
    effort: Effort | None = None
    realism: Realism | None = None
    features: tuple[Use, ...] = ()
    blockers: Blockers | None = None
    segments: Segments | None = None
    behaviour: Behaviour | None = None
    declines: tuple[Declined, ...] = ()
    first_errors: tuple[RowError, ...]
    settings: Settings
    model: ModelFacts
    actions: Declared
    change: BaselineChange | None = None
    baseline: "Record | None" = None
    any_plan: "Record | None" = None  # where only lasting plans count, the same people with any
    honoured: Honoured | None = None
    changed: Changed | None = None
    previous: "Record | None" = None
    inputs: Inputs | None = None
    outcomes: Outcomes | None = None
    digest: str | None = None  # of all the rest; a part of an audit gets its own when written

    def groups_by_column(self) -> dict[str, list[Group]]:
        found: dict[str, list[Group]] = {}
        for group in self.groups:
            found.setdefault(group.column, []).append(group)
        return found


def as_data(record: Record) -> dict[str, Any]:
    """An audit that was read keeps its layout and its digest, so that an edit stays visible."""
    is_read = record.version < FORMAT_VERSION or record.digest is not None
    data = record.model_dump(exclude_unset=is_read)
    if record.previous is not None:
        data["previous"] = as_data(record.previous)
    return data if is_read else data | {"digest": json_digest(data | {"digest": None})}


def sealed(record: Record) -> Record:
    """With its digest, as it would be read from its file."""
    return Record.model_validate(as_data(record))


def as_json(record: Part) -> str:
    data = as_data(record) if isinstance(record, Record) else record.model_dump()
    return json.dumps(data, indent=2, allow_nan=False) + "\n"


def json_digest(data: Any) -> str:
    """Of the values alone, so that spacing, key order and 1 against 1.0 make no difference."""
    values = json.loads(json.dumps(data), parse_int=float)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def is_edited(record: Record) -> bool:
    return bool(record.digest) and record.digest != json_digest(as_data(record) | {"digest": None})


def read_record(path: FilePath) -> Record:
    text = read_text(path, max_bytes=_MAX_BYTES)
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise DataError(f"{path} is not a saved audit.")
    if data.get("version") not in (1, FORMAT_VERSION):
        raise DataError(
            f"{path} has version {data.get('version')!r:.20}, and this release reads versions "
            f"1 to {FORMAT_VERSION}. Upgrade treecourse."
        )
    try:
        return Record.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][:8]))
        raise DataError(f"{path} is damaged at {place}: {first['msg']}.") from None


__getattr__ = former_names(__name__)
