"""Arguments and options that several commands share.

A command takes a whole group by naming its dataclass as a parameter's type:

    def command(setup: Setup, applicants: Applicants, reading: Reading, jobs: Jobs = -1) -> None
"""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from treecourse.runs.options import CHUNK_ROWS


class CostName(StrEnum):
    PERCENTILE = "percentile"
    MAX_PERCENTILE = "max-percentile"
    MAD = "mad"
    CHANGES = "changes"


ModelPath = Annotated[
    Path, Argument(metavar="MODEL", help="An XGBoost, LightGBM, CatBoost or skops file.")
]
Applicants = Annotated[
    str,
    Argument(
        metavar="APPLICANTS", help="A CSV, TSV, xlsx, Parquet or JSON Lines table; - for stdin."
    ),
]
ActionsPath = Annotated[
    Path, Option("--actions", metavar="FILE", help="The action file: what a person can change.")
]
Reference = Annotated[
    str,
    Option("--reference", metavar="TABLE", help="Past applicants, such as the training table."),
]
Desired = Annotated[
    str, Option("--desired", metavar="CLASS", help="The class that means accepted.")
]
Threshold = Annotated[
    float | None,
    Option(
        "--threshold",
        metavar="P",
        help="Accept when P(desired) is at least this. Default: the model's own rule.",
    ),
]
IdColumn = Annotated[
    str | None,
    Option("--id", metavar="COLUMN", help="A column that names each applicant; kept as text."),
]
Cost = Annotated[CostName, Option("--cost", help="How effort is measured.")]
TimeLimit = Annotated[
    float, Option("--time-limit", metavar="SECONDS", help="The longest search for one applicant.")
]
Jobs = Annotated[int, Option("--jobs", "-j", metavar="N", help="Threads; -1 for one per core.")]


@dataclass(frozen=True, kw_only=True)
class SearchFlags:
    """Named as in `SearchOptions`. A command may add to them, or give one another default."""

    cost: Cost = CostName.PERCENTILE
    budget: Annotated[
        float | None, Option("--budget", metavar="COST", help="The most that a plan may cost.")
    ] = None
    max_changes: Annotated[
        int | None,
        Option("--max-changes", metavar="N", help="The most features that a plan may change."),
    ] = None
    time_limit: TimeLimit = 10.0
    margin: Annotated[
        float, Option("--margin", metavar="P", help="Ask for this much room above the cutoff.")
    ] = 0.0
    max_distance: Annotated[
        float | None,
        Option("--max-distance", metavar="D", help="Stay this near some accepted past applicant."),
    ] = None


@dataclass(frozen=True, kw_only=True)
class RunFlags:
    """Named as in `RunOptions`."""

    jobs: Jobs = -1
    scheduler: Annotated[
        str | None, Option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None
    chunk_rows: Annotated[
        int, Option("--chunk-rows", metavar="N", min=1, help="The most rows to answer at a time.")
    ] = CHUNK_ROWS
    restart: Annotated[
        bool, Option("--restart", help="Discard an unfinished run instead of resuming it.")
    ] = False


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What a table's own contents may leave open."""

    sheet: Annotated[
        str | None, Option("--sheet", metavar="NAME", help="The sheet of a workbook to read.")
    ] = None
    delimiter: Annotated[
        str | None,
        Option("--delimiter", metavar="CHAR", help="A field separator to try before , ; tab |."),
    ] = None
    decimal: Annotated[
        str | None,
        Option("--decimal", metavar=".|,", help="The decimal mark, where 1.234 could be either."),
    ] = None
    percent: Annotated[
        str | None,
        Option(
            "--percent",
            metavar="fraction|points",
            help="Whether 25% is 0.25 or 25. Default: by the size of the model's splits.",
        ),
    ] = None
    encoding: Annotated[
        str | None,
        Option(
            "--encoding",
            metavar="NAME",
            help="The encoding of text that is not Unicode. Default: Windows-1252.",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class ModelFlags:
    """What a model's file may leave open."""

    rounds: Annotated[
        int | None, Option("--rounds", metavar="N", help="Use the first N boosting rounds.")
    ] = None
    missing: Annotated[
        float | None,
        Option("--missing", metavar="VALUE", help="The number that stands for missing."),
    ] = None
    offset: Annotated[
        str | None,
        Option(
            "--offset",
            metavar="NUMBER|COLUMN",
            help="The booster's base_margin, init_score or baseline.",
        ),
    ] = None
    feature_names: Annotated[
        str | None,
        Option("--feature-names", metavar="A,B,...", help="Names for a model saved without any."),
    ] = None
    categories: Annotated[
        list[str] | None,
        Option(
            "--categories",
            metavar="NAME=A,B,...",
            help="A feature's labels in code order, for a model saved without them. Repeatable.",
        ),
    ] = None
    classes: Annotated[
        str | None,
        Option("--classes", metavar="A,B,...", help="The class labels, in the model's order."),
    ] = None
    allow_pickle: Annotated[
        bool,
        Option("--allow-pickle", help="Load a pickle or joblib model. This runs any code in it."),
    ] = False


@dataclass(frozen=True, kw_only=True)
class Setup(ModelFlags):
    """Everything that `flag_values.build_explainer` needs."""

    model: ModelPath
    actions: ActionsPath
    reference: Reference
    desired: Desired
    threshold: Threshold = None
    reference_sheet: Annotated[
        str | None,
        Option("--reference-sheet", metavar="NAME", help="The sheet that holds the reference."),
    ] = None
