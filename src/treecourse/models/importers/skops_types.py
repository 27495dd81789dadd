"""The types that a skops file may hold, beyond those that skops trusts by itself.

They are the parts of the models that treecourse reads, and what training leaves inside those.
"""

_OVER, _UNDER = "imblearn.over_sampling.", "imblearn.under_sampling._prototype_"
_NAMES_BY_MODULE = {
    "builtins": "range",
    "catboost.core": "CatBoost CatBoostClassifier CatBoostRanker CatBoostRegressor",
    "collections": "OrderedDict",
    "functools": "partial",
    "imblearn.base": "FunctionSampler",
    "imblearn.combine._smote_enn": "SMOTEENN",
    "imblearn.combine._smote_tomek": "SMOTETomek",
    "imblearn.ensemble._bagging": "BalancedBaggingClassifier",
    "imblearn.ensemble._forest": "BalancedRandomForestClassifier",
    "imblearn.ensemble._weight_boosting": "RUSBoostClassifier",
    "imblearn.pipeline": "Pipeline",
    _OVER + "_adasyn": "ADASYN",
    _OVER + "_random_over_sampler": "RandomOverSampler",
    _OVER + "_smote.base": "SMOTE SMOTEN SMOTENC",
    _OVER + "_smote.cluster": "KMeansSMOTE",
    _OVER + "_smote.filter": "BorderlineSMOTE SVMSMOTE",
    _UNDER + "generation._cluster_centroids": "ClusterCentroids",
    _UNDER + "selection._condensed_nearest_neighbour": "CondensedNearestNeighbour",
    _UNDER + "selection._edited_nearest_neighbours": (
        "AllKNN EditedNearestNeighbours RepeatedEditedNearestNeighbours"
    ),
    _UNDER + "selection._instance_hardness_threshold": "InstanceHardnessThreshold",
    _UNDER + "selection._nearmiss": "NearMiss",
    _UNDER + "selection._neighbourhood_cleaning_rule": "NeighbourhoodCleaningRule",
    _UNDER + "selection._one_sided_selection": "OneSidedSelection",
    _UNDER + "selection._random_under_sampler": "RandomUnderSampler",
    _UNDER + "selection._tomek_links": "TomekLinks",
    "lightgbm.basic": "Booster",
    "lightgbm.sklearn": "LGBMClassifier LGBMModel LGBMRanker LGBMRegressor",
    "numpy": "dtype number",
    "pandas._libs.missing": "NAType",
    "pandas.api.typing": "NAType",
    "scipy.sparse._csr": "csr_matrix",
    "sklearn.calibration": "_CalibratedClassifier _SigmoidCalibration _TemperatureScaling",
    "sklearn.compose._column_transformer": "_RemainderColsList make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.binning": "_BinMapper",
    "sklearn.ensemble._hist_gradient_boosting.predictor": "TreePredictor",
    "sklearn.feature_selection._mutual_info": "mutual_info_classif mutual_info_regression",
    "sklearn.metrics._dist_metrics": "EuclideanDistance32 EuclideanDistance64",
    "sklearn.metrics._regression": (
        "mean_absolute_error mean_absolute_percentage_error mean_squared_error "
        "median_absolute_error r2_score root_mean_squared_error"
    ),
    "sklearn.model_selection._search_successive_halving": (
        "HalvingGridSearchCV HalvingRandomSearchCV"
    ),
    "sklearn.neighbors._kd_tree": "KDTree",
    "sklearn.tree._tree": "Tree",
    "sklearn.utils._bunch": "Bunch",
    "sklearn.utils.validation": "check_array",
    "xgboost.callback": "EarlyStopping EvaluationMonitor",
    "xgboost.collective": "communicator_print",
    "xgboost.core": "Booster",
    "xgboost.sklearn": "XGBClassifier XGBRanker XGBRegressor XGBRFClassifier XGBRFRegressor",
}
_WHOLE_MODULES = (
    "sklearn._loss.",
    "sklearn.feature_selection._univariate_selection.",
    "sklearn.metrics._classification.",
    "sklearn.metrics._ranking.",
    "sklearn.metrics._scorer.",
    "sklearn.model_selection._split.",
    "sklearn.utils._metadata_requests.",
)


def is_trusted(full_name: str) -> bool:
    module, _, name = full_name.rpartition(".")
    return name in _NAMES_BY_MODULE.get(module, "").split() or full_name.startswith(_WHOLE_MODULES)
