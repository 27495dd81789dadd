"""The layout of a case file, version 2. Keys with a default are absent from version 1."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from treecourse.verifier.proofs.layout import SavedProof
from treecourse.verifier.validation import NumberRange

Level = bool | int | float | str
Row = dict[str, Level | None]
Direction = Literal["fixed", "any", "increase", "decrease"]
Transitions = dict[str, list[Level]]
Positive = Annotated[float, NumberRange(0, excludes_low=True)]
NotNegative = Annotated[float, NumberRange(0)]
Count = Annotated[int, NumberRange(0, 2**31 - 1)]


@dataclass(frozen=True)
class SavedModel:
    description: str
    fingerprint: str
    desired: Level
    desired_position: Count
    threshold: float | None
    n_columns: Count
    n_scores: Count


@dataclass(frozen=True)
class SavedColumn:
    name: str
    levels: list[Level] | None = None
    is_category: bool = False
    allows_missing: bool = True
    allows_unseen: bool = True
    low: float | None = None
    high: float | None = None
    named_levels: list[str] = field(default_factory=list)  # those that only the policy knows


@dataclass(frozen=True)
class SavedFeature:
    change: Direction | None = None
    min: float | None = None
    max: float | None = None
    step: Positive | None = None
    min_change: NotNegative | None = None
    max_change: NotNegative | None = None
    max_change_percent: NotNegative | None = None
    weight: Positive = 1.0
    cost: NotNegative | None = None
    levels: list[Level] | None = None
    allowed: list[Level] | None = None
    transitions: Transitions | None = None
    special: list[Level] | None = None
    fillable: bool = False
    label: str | None = None
    unit: str | None = None
    special_labels: dict[str, str] | None = None


@dataclass(frozen=True)
class SavedLimit(SavedFeature):
    """A feature's keys, or under the name "[time]" these two."""

    max_months: Annotated[int, NumberRange(0, 1200)] | None = None
    cost_per_month: NotNegative | None = None


@dataclass(frozen=True)
class Rule:
    one_hot: list[str] | None = None
    optional: bool = False
    thermometer: list[str] | None = None
    transitions: Transitions | None = None
    cost: NotNegative | None = None
    label: str | None = None
    require: str | None = None
    when: str | None = None
    derive: str | None = None
    formula: str | None = None
    decimals: Annotated[int, NumberRange(-12, 12)] | None = None


@dataclass(frozen=True)
class Time:
    max_months: Annotated[int, NumberRange(0, 1200)]
    cost_per_month: NotNegative
    per_month: dict[str, float]
    per_year: dict[str, float]


@dataclass(frozen=True)
class SavedActions:
    features: dict[str, SavedFeature]
    default: Direction | None = None
    special: list[Level] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    time: Time | None = None


@dataclass(frozen=True)
class SavedScale:
    points: float
    odds: Positive
    double: Positive


@dataclass(frozen=True)
class SavedSegment:
    when: str
    cutoff: float


@dataclass(frozen=True)
class SavedDecline:
    when: str
    code: str | None = None
    text: str | None = None


@dataclass(frozen=True)
class SavedReason:
    code: str
    text: str
    features: list[str]


@dataclass(frozen=True)
class PolicyFile:
    cutoff: float | None = None
    protected: list[str] = field(default_factory=list)
    scale: SavedScale | None = None
    cutoffs: list[SavedSegment] = field(default_factory=list)
    declines: list[SavedDecline] = field(default_factory=list)
    reasons: list[SavedReason] = field(default_factory=list)


@dataclass(frozen=True)
class SavedPolicy:
    file: PolicyFile
    fingerprint: str
    n_columns: Count  # the model's, and those that only the policy reads
    lower_is_better: bool  # of a regressor's prediction
    declined_by: list[Count]  # the knock-outs that apply to `row`, numbered from 1


@dataclass(frozen=True)
class CostTable:
    median: float
    deviation: Positive
    values: list[float]
    share_below: list[float]


@dataclass(frozen=True)
class Measured:
    """What the reference said of one feature. A group's cost table is under its first dummy."""

    min: float | None = None
    max: float | None = None
    step: Positive | None = None
    unit: NotNegative | None = None  # for a steady plan: it divides every value; 0 if none does
    seen: list[float] | None = None
    cost_table: CostTable | None = None


@dataclass(frozen=True)
class TreeEntry:
    tree: Count
    leaf: Count
    other_leaf: Count
    leaf_value: float
    other_leaf_value: float
    contribution: float
    feature: str | None
    split: str | None
    split_holds_for: Literal["row", "other"] | None


@dataclass(frozen=True)
class FeatureEntry:
    feature: str
    label: str
    contribution: float
    effect_if_changed_alone: float
    trees: Count
    changeable: bool


@dataclass(frozen=True)
class SavedLedger:
    score_index: Count
    score_name: str
    unit: str
    cutoff: float | Literal["inf", "-inf"]
    cutoff_tolerance: NotNegative
    bias: float
    score: float
    other_score: float
    gap: float
    library_rounding: float
    other_library_rounding: float
    by_feature: list[FeatureEntry]
    by_tree: list[TreeEntry]
    # The columns that the decision works out, each with the raw ones that it is made of.
    computed: dict[str, list[str]] = field(default_factory=dict)
    # With cutoffs by segment. For a hidden row it is the lowest of them.
    other_cutoff: float | Literal["inf", "-inf"] | None = None


@dataclass(frozen=True)
class Other:
    kind: Literal["comparator", "row", "plan"]
    label: str | None
    values: Row | None


@dataclass(frozen=True)
class SavedOptions:
    cost: Literal["percentile", "max-percentile", "mad", "changes"]
    budget: NotNegative | None
    max_changes: Annotated[int, NumberRange(0)] | None
    time_limit: Positive | None
    margin: NotNegative
    max_distance: NotNegative | None
    steady: bool | Annotated[float, NumberRange(0, 1, excludes_low=True)] = False
    survival: Annotated[float, NumberRange(0, 1, excludes_low=True)] | None = None


@dataclass(frozen=True)
class SavedChange:
    before: Level | None
    after: Level | None


@dataclass(frozen=True)
class SavedStep:
    features: list[str]
    cost: float
    months: Count | None = None


@dataclass(frozen=True)
class SavedReplicas:
    count: Count  # of those that measured the plan's survival
    fingerprint: str


@dataclass(frozen=True)
class SavedPlan:
    status: Literal["accepted", "optimal", "feasible", "impossible", "unknown"]
    cost: float | None
    lower_bound: float | None
    probability_before: float
    probability: float
    method: Literal[
        "exact", "alternatives", "coach", "coach-once", "coach-arbitrary", "most-durable"
    ]
    options: SavedOptions
    changes: dict[str, SavedChange]
    steps: list[SavedStep]
    points_before: float | Literal["inf", "-inf"] | None = None
    points: float | Literal["inf", "-inf"] | None = None
    survival: Annotated[float, NumberRange(0, 1)] | None = None
    replicas: SavedReplicas | None = None
    limits: dict[str, SavedLimit] | None = None  # of that call; `actions` holds them already


@dataclass(frozen=True)
class ProbedInput:
    """What stands in for one column of the reference when the steps are probed again."""

    name: str
    type: str
    is_category: bool
    gap_is_none: bool
    infinite_signs: list[Annotated[int, NumberRange(-1, 1)]]
    values: list[Level]
    also: list[Level]


@dataclass(frozen=True)
class SavedProbing:
    steps: list[str]
    inputs: list[ProbedInput]


@dataclass(frozen=True)
class SavedStatement:
    code: str | None
    text: str
    knock_out: Count | None = None  # its number in the policy
    group: Count | None = None  # or its place in `by_group`


@dataclass(frozen=True)
class GroupEntry:
    code: str | None
    features: list[str]
    contribution: float


@dataclass(frozen=True)
class MeanTreeEntry:
    tree: Count
    mean_leaf_value: float | None  # an average's trees have none
    parts: dict[str, float]  # by feature


@dataclass(frozen=True)
class SavedGap:
    """From the row's score to the mean of those compared with."""

    against: Literal["cutoff", "all", "everyone"]
    n_compared: Count
    mean_score: float
    by_feature: dict[str, float]
    by_group: list[GroupEntry]
    by_tree: list[MeanTreeEntry]


@dataclass(frozen=True)
class SavedReasons:
    most: Annotated[int, NumberRange(1)]
    stated: list[SavedStatement]
    gap: SavedGap | None  # if the score falls short
    skipped: list[Count] | None = None  # places in `by_group`, left out as doubtful


@dataclass(frozen=True)
class Case:
    format: str
    version: int
    digest: str
    model: SavedModel
    row: Row
    other: Other
    plan: SavedPlan | None
    ledger: SavedLedger
    actions: SavedActions
    columns: list[SavedColumn]
    reference: dict[str, Measured]
    policy: SavedPolicy | None = None
    probed: SavedProbing | None = None
    proof: SavedProof | None = None
    reasons: SavedReasons | None = None
