"""Fitting replicas of a model, and saving them as files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from treecourse.checks import checked_count, checked_number
from treecourse.errors import DataError, OptionError
from treecourse.files import file_errors, replacing
from treecourse.learn import inputs
from treecourse.learn.retraining.recipes import opened, recipe_for
from treecourse.learn.retraining.resampling import Resampler
from treecourse.learn.retraining.training_rows import as_trained_on
from treecourse.models.live import library_errors
from treecourse.models.options import ModelOptions
from treecourse.models.replicas import MOST_REPLICAS
from treecourse.notes import muted
from treecourse.runs.progress import progress_bar
from treecourse.tables.frames import in_pandas, named_frame

_FOLDED_IN = ("eval", "callbacks", "cat", "feature", "text")  # such arguments are not by row


def retrain(
    model: Any,
    X: Any,
    y: Any,
    n: int = 40,
    *,
    share: float = 0.8,
    seed: int = 0,
    params: Mapping[str, Any] | None = None,
    model_options: ModelOptions | None = None,
    progress: bool = True,
    **fit_params: Any,
) -> list[Any]:
    """`n` copies of a model or pipeline, each fitted to a random `share` of the rows.

    They are what `Explainer(replicas=)` takes. `params` are laid over the model's settings, and
    other keywords go to its `fit`; those with a value for each row, such as `sample_weight`, are
    drawn with the rows. Without an `eval_set`, a booster that stopped early keeps its rounds.

    A grid search keeps the settings that it chose. The categories, the code for a gap and the steps
    in `model_options` are applied to `X`, and those steps are not refitted. For a list of models,
    each replica is a list; on the command line, give one folder for each model, in order.
    """
    count, seed = checked_count("n", n, 1, MOST_REPLICAS), checked_count("seed", seed, 0)
    share = checked_number("share", share, 0.01, 1)
    if not isinstance(params, Mapping | None):
        raise OptionError(f"params must be a dictionary, not a {type(params).__name__}.")
    if not isinstance(model_options, ModelOptions | None):
        raise OptionError("model_options must be a ModelOptions.")
    options, is_list = model_options or ModelOptions(), isinstance(model, list | tuple)
    table, is_named = inputs.as_table(X), named_frame(X) is not None
    labels = inputs.read_labels(in_pandas(y), len(table))
    if options.offset is not None:
        raise OptionError(
            f"Give the offset {options.offset!r} as an argument of fit, such as base_margin= or "
            "init_score=, and leave it out of model_options here."
        )
    models = [opened(one, params, options) for one in (model if is_list else [model])]
    recipes = [recipe_for(one, params, options) for one in models]
    tables = [as_trained_on(one, table, is_named, options) for one in models]
    if options.classes is not None and set(labels.tolist()) <= set(options.classes):
        labels = pd.Index(options.classes).get_indexer(labels)
    resampler, replicas = Resampler(table, labels, share), []
    with progress_bar(count, progress, "replicas fitted") as advance:
        for number, rng in enumerate(np.random.default_rng(seed).spawn(count), 1):
            rows, own_seed = resampler.draw(rng), int(rng.integers(2**31 - 1))
            given = {key: _drawn(key, one, rows, len(table)) for key, one in fit_params.items()}
            parts = [own.iloc[rows] if hasattr(own, "iloc") else own[rows] for own in tables]
            with library_errors(f"Replica {number} could not be fitted"), muted():
                fitted = [
                    fit(part, labels[rows], own_seed, dict(given))
                    for fit, part in zip(recipes, parts, strict=True)
                ]
            replicas.append(fitted if is_list else fitted[0])
            if advance:
                advance(1)
    return replicas


def _drawn(key: str, value: Any, rows: np.ndarray, n_rows: int) -> Any:
    name, value = key.rpartition("__")[2], in_pandas(value)
    is_listed = isinstance(value, list | np.ndarray | pd.Series | pd.DataFrame)
    if not is_listed or any(word in name for word in _FOLDED_IN):
        return value
    if len(value) != n_rows:
        raise DataError(f"The table has {n_rows:,} rows, but {key} has {len(value):,} values.")
    if name == "sample_weight":
        inputs.read_weights(value, n_rows)  # only for its errors
    return np.asarray(value)[rows]


def check_replica_folder(folder: Path) -> None:
    """Every file in the folder will count as a replica, so it must hold no others."""
    with file_errors("read", folder):
        if folder.exists() and any(folder.iterdir()):
            raise OptionError(f"{folder} is not empty. Name a new folder, or empty it first.")


def save_replicas(replicas: Sequence[Any], folder: Path, as_pickles: bool) -> None:
    """Each in its library's own format, or else as the model itself was stored."""
    with file_errors("write", folder):
        folder.mkdir(parents=True, exist_ok=True)
    for number, model in enumerate(replicas, 1):
        suffix, data = _stored(model, as_pickles)
        with replacing(folder / f"replica-{number:04}{suffix}") as temporary:
            if data is None:
                model.save_model(str(temporary))
            else:
                temporary.write_bytes(data)


def _stored(model: Any, as_pickles: bool) -> tuple[str, bytes | None]:
    if hasattr(model, "save_raw"):
        return ".ubj", model.save_raw("ubj")
    if hasattr(model, "model_to_string"):
        return ".txt", model.model_to_string().encode()
    if hasattr(model, "get_cat_feature_indices"):
        return ".cbm", None
    if as_pickles:
        import pickle

        return ".pkl", pickle.dumps(model)
    import skops.io

    return ".skops", skops.io.dumps(model)
