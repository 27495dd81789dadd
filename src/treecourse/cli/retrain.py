"""`treecourse retrain`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from treecourse.cli.flag_values import model_options, read_setting
from treecourse.cli.options import ModelFlags, Reading, option
from treecourse.cli.terminal import say
from treecourse.printing import counted, percent


def command(
    model: Annotated[Path, Argument(metavar="MODEL", help="The model's file.")],
    table: Annotated[str, Argument(metavar="TABLE", help="The rows that it was trained on.")],
    flags: ModelFlags,
    reading: Reading,
    target: str = option("COLUMN", "The column that the model predicts.", default=...),
    out: Path = option(
        "FOLDER", "A new folder for the replicas.", "--out", "-o", default="replicas"
    ),
    count: int = option("N", "How many replicas to fit.", default=40, min=1),
    share: float = option("SHARE", "The share of the rows that each gets.", default=0.8),
    weight: str | None = option("COLUMN", "The column of sample weights."),
    param: list[str] | None = option(
        "NAME=VALUE", "A setting of the library's own; an XGBoost file records none. Repeatable."
    ),
    seed: int = option("N", "Fixes the random choices.", default=0, min=0, max=2**32 - 1),
) -> None:
    """Refit copies of a model on resampled rows, to give as --replicas."""
    from treecourse.models.reference import read_reference
    from treecourse.runs.retraining_runs import check_replica_folder, retrain, save_replicas
    from treecourse.tables.names import locate_columns

    check_replica_folder(out)
    options, params = model_options(flags), dict(map(read_setting, param)) if param else None
    rows = read_reference(table, model, None, options, **vars(reading))
    named = [target] if weight is None else [target, weight]
    places = locate_columns(named, rows.columns.tolist(), table)
    y, *weights = (rows.iloc[:, place] for place in places)
    X, given = rows.drop(columns=rows.columns[places]), dict(zip(["sample_weight"], weights))  # noqa: B905
    replicas = retrain(
        model, X, y, count, share=share, seed=seed, params=params, model_options=options, **given
    )
    save_replicas(replicas, out, flags.allow_pickle)
    say(
        f"Wrote {counted(count, 'replica')} to {out}, each fitted to {percent(share, 0)} of "
        f"{counted(len(X), 'row')}.\nTo use them, give: --replicas {out} --survival 0.8"
    )
