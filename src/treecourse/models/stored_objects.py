"""Files that hold Python objects: skops, and pickle or joblib on request."""

import io
import zipfile
from typing import Any

from treecourse.errors import ModelError, TreecourseError
from treecourse.models import limits
from treecourse.models.options import ModelOptions

_FLAG = "--allow-pickle or ModelOptions(allow_pickle=True)"

# Beyond what skops trusts by itself: the parts of the models that treecourse reads.
_TRUSTED = {
    "catboost.core.CatBoostClassifier",
    "catboost.core.CatBoostRegressor",
    "collections.OrderedDict",
    "functools.partial",
    "imblearn.pipeline.Pipeline",
    *(
        f"lightgbm.{name}"
        for name in ("basic.Booster", "sklearn.LGBMClassifier", "sklearn.LGBMRegressor")
    ),
    "numpy.dtype",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.binning._BinMapper",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.tree._tree.Tree",
    "sklearn.utils.validation.check_array",
    "xgboost.core.Booster",
    *(
        f"xgboost.sklearn.XGB{kind}"
        for kind in ("Classifier", "Regressor", "RFClassifier", "RFRegressor")
    ),
}
_TRUSTED_MODULES = (
    "sklearn._loss.",
    "sklearn.feature_selection._univariate_selection.",
    "sklearn.metrics._classification.",
    "sklearn.metrics._ranking.",
    "sklearn.metrics._scorer.",
    "sklearn.model_selection._split.",
    "sklearn.utils._metadata_requests.",
)


def load(data: bytes, source: str, options: ModelOptions) -> Any:
    try:
        if data.startswith(b"PK"):
            return _from_skops(data, source, options)
        return _from_pickle(data, source, options)
    except TreecourseError:
        raise
    except ImportError as error:
        raise ModelError(f"Reading {source} needs {error.name}, which is not installed.") from error
    except Exception as error:  # an object's own code can raise anything
        raise ModelError(
            f"{source} is damaged, or was saved by other library versions "
            f"({type(error).__name__}: {str(error)[:200]})."
        ) from error


def _from_pickle(data: bytes, source: str, options: ModelOptions) -> Any:
    if not options.allow_pickle:
        raise ModelError(
            f"{source} looks like a pickle or joblib file, and loading one runs any code in it. "
            f"If you trust it, use {_FLAG}. Otherwise save the model with its own save_model, "
            "uncompressed, or with skops."
        )
    import joblib

    return joblib.load(io.BytesIO(data))


def _from_skops(data: bytes, source: str, options: ModelOptions) -> Any:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "schema.json" not in archive.namelist():
            raise ModelError(f"{source} is a zip archive or a workbook, not a model file.")
        size = sum(entry.file_size for entry in archive.infolist())
    limits.within(size, limits.MAX_FILE_BYTES, "bytes once unpacked")
    import skops.io

    needed = skops.io.get_untrusted_types(data=data)
    strangers = [name for name in needed if not _is_trusted(name)]
    if strangers and not options.allow_pickle:
        raise ModelError(
            f"{source} holds types that could run code when loaded: {', '.join(strangers[:5])}. "
            f"If you trust it, use {_FLAG}."
        )
    return skops.io.loads(data, trusted=needed)


def _is_trusted(name: str) -> bool:
    return name in _TRUSTED or name.startswith(_TRUSTED_MODULES)
