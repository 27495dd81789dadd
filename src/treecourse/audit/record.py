"""An audit as plain data: what its JSON file holds, and what its report is made from."""

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from treecourse.actions.costs import Cost
from treecourse.errors import DataError
from treecourse.files import FilePath, read_text
from treecourse.pickles import former_names

FORMAT = "treecourse-audit"
FORMAT_VERSION = 2  # version 1 lacks `actions.unaffordable`, `declines` and `model.policy`

Count = Annotated[int, Field(ge=0, lt=2**63)]
Share = Annotated[float, Field(ge=0, le=1)]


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


class Record(Part):
    format: str = FORMAT
    version: int = FORMAT_VERSION
    release: str
    summary: Figures
    groups: tuple[Group, ...]
    gaps: tuple[Gap, ...]
    curve: tuple[Point, ...] = ()
    effort: Effort | None = None
    realism: Realism | None = None
    features: tuple[Use, ...] = ()
    blockers: Blockers | None = None
    declines: tuple[Declined, ...] = ()
    first_errors: tuple[RowError, ...]
    settings: Settings
    model: ModelFacts
    actions: Declared
    change: BaselineChange | None = None
    baseline: "Record | None" = None
    any_plan: "Record | None" = None  # where only lasting plans count, the same people with any

    def groups_by_column(self) -> dict[str, list[Group]]:
        found: dict[str, list[Group]] = {}
        for group in self.groups:
            found.setdefault(group.column, []).append(group)
        return found


def as_json(record: Part) -> str:
    is_old = isinstance(record, Record) and record.version < FORMAT_VERSION  # it keeps its layout
    return json.dumps(record.model_dump(exclude_unset=is_old), indent=2, allow_nan=False) + "\n"


def read_record(path: FilePath) -> Record:
    text = read_text(path)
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
