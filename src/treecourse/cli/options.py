"""Arguments and options that several commands share.

A command takes a whole group by naming its dataclass as a parameter's type:

    def command(setup: Setup, applicants: Applicants, reading: Reading, jobs: Jobs = -1) -> None
"""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from treecourse.runs.options import CHUNK_ROWS


def option(metavar: str | None, help: str, *names: str, default: Any = None, **limits: Any) -> Any:
    """A flag with a value, named after its parameter unless `names` are given.

    With `...` as its default, it is required.
    """
    return Option(default, *names, metavar=metavar, help=help, **limits)


def switch(name: str, help: str, default: bool | None = False) -> Any:
    return Option(default, name, help=help)


class CostName(StrEnum):
    PERCENTILE = "percentile"
    MAX_PERCENTILE = "max-percentile"
    MAD = "mad"
    CHANGES = "changes"


Applicants = Annotated[
    str,
    Argument(
        metavar="APPLICANTS", help="A CSV, TSV, xlsx, Parquet or JSON Lines table; - for stdin."
    ),
]
ActionsPath = Annotated[
    Path, Option("--actions", metavar="FILE", help="The action file: what a person can change.")
]
PolicyPath = Annotated[
    Path | None,
    Option("--policy", metavar="FILE", help="The lender's policy: points, cutoffs and knock-outs."),
]
SettingsPath = Annotated[
    Path | None,
    Option("--settings", metavar="FILE", help="Has what is not typed. Default: treecourse.toml."),
]
NoSettings = Annotated[bool, Option("--no-settings", help="Do not read treecourse.toml.")]
IdColumn = Annotated[
    str | None,
    Option("--id", metavar="COLUMN", help="A column that names each applicant; kept as text."),
]
Cost = Annotated[CostName, Option("--cost", help="How effort is measured.")]
TimeLimit = Annotated[
    float, Option("--time-limit", metavar="SECONDS", help="The longest search for one applicant.")
]
Steady = Annotated[
    bool, Option("--steady", help="Ask that a plan stays accepted if the person goes further.")
]
SteadyWithin = Annotated[
    float | None,
    Option("--steady-within", metavar="P", help="The same, for this far in percentiles, as 0.2."),
]
Limit = Annotated[
    list[str] | None,
    Option(
        "--limit",
        metavar="NAME[.KEY]=VALUE",
        help="Lay this over the action file, as income=fixed or amount.min=5000. Repeatable.",
    ),
]
Jobs = Annotated[int, Option("--jobs", "-j", metavar="N", help="Threads; -1 for one per core.")]


@dataclass(frozen=True, kw_only=True)
class SearchFlags:
    """Named as in `SearchOptions`. A command may add to them, or give one another default."""

    cost: Cost = CostName.PERCENTILE
    budget: float | None = option("COST", "The most that a plan may cost.")
    max_changes: int | None = option("N", "The most features that a plan may change.")
    time_limit: TimeLimit = 10.0
    margin: float = option("P", "Ask for this much room above the cutoff.", default=0.0)
    max_distance: float | None = option("D", "Stay this near some accepted past applicant.")
    limit: Limit = None
    steady: Steady = False
    steady_within: SteadyWithin = None
    survival: float | None = option(
        "SHARE", "Ask for a plan that this share of retrained models should accept, as 0.8."
    )
    replicas: list[Path] | None = option(
        "PATH", "A refit of the model, or a folder of them; see `retrain`. Repeatable."
    )


@dataclass(frozen=True, kw_only=True)
class RunFlags:
    """Named as in `RunOptions`."""

    jobs: Jobs = -1
    scheduler: str | None = option("ADDRESS", "Run on this Dask cluster.")
    chunk_rows: int = option("N", "The most rows to answer at a time.", default=CHUNK_ROWS, min=1)
    restart: bool = switch("--restart", "Discard an unfinished run instead of resuming it.")


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What a table's own contents may leave open."""

    sheet: str | None = option("NAME", "The sheet of a workbook to read.")
    delimiter: str | None = option("CHAR", "A field separator to try before , ; tab |.")
    decimal: str | None = option(".|,", "The decimal mark, where 1.234 could be either.")
    percent: str | None = option(
        "fraction|points", "Whether 25% is 0.25 or 25. Default: by the size of the model's splits."
    )
    encoding: str | None = option(
        "NAME", "The encoding of text that is not Unicode. Default: Windows-1252."
    )


@dataclass(frozen=True, kw_only=True)
class ModelFlags:
    """What a model's file may leave open."""

    rounds: int | None = option("N", "Use the first N boosting rounds.")
    missing: float | None = option("VALUE", "The number that stands for missing.")
    offset: str | None = option(
        "NUMBER|COLUMN", "The booster's base_margin, init_score or baseline."
    )
    feature_names: str | None = option("A,B,...", "Names for a model saved without any.")
    categories: list[str] | None = option(
        "NAME=A,B,...",
        "A feature's labels in code order, for a model saved without them. Repeatable.",
    )
    classes: str | None = option("A,B,...", "The class labels, in the model's order.")
    steps: list[Path] | None = option(
        "FILE", "A scaler or encoder that was saved apart from the model. Repeatable, in order."
    )
    float32: bool = switch("--float32", "The pipeline is fed its numbers as float32.")
    allow_pickle: bool = switch(
        "--allow-pickle", "Load a pickle or joblib model. This runs any code in it."
    )

    def any_given(self) -> bool:
        return any(value is not None and value is not False for value in vars(self).values())


@dataclass(frozen=True, kw_only=True)
class Setup(ModelFlags):
    """Everything that `flag_values.build_explainer` needs."""

    model: Annotated[
        Path, Argument(metavar="MODEL", help="A model's file, or an MLflow model folder.")
    ]
    actions: ActionsPath
    reference: str = option("TABLE", "Past applicants, such as the training table.", default=...)
    desired: str = option("CLASS", "The class that means accepted.", default=...)
    threshold: float | None = option(
        "P", "Accept when P(desired) is at least this. Default: the model's own rule."
    )
    policy: PolicyPath = None
    reference_sheet: str | None = option("NAME", "The sheet that holds the reference.")
