import pytest

import treecourse as tc
from tests.models.plans import assert_fewest_changes, coded_loans


def test_logistic_regressions_plan_as_they_predict_and_others_are_refused():
    sm = pytest.importorskip("statsmodels.api")
    X, y, actions, choices = coded_loans()
    table, ones = X.assign(y=y), sm.add_constant(X, prepend=False)
    cases = [
        (sm.Logit(y, ones).fit(disp=0), lambda rows: rows.assign(const=1)),
        (sm.Logit(y, X.to_numpy()).fit(disp=0), lambda rows: rows.to_numpy()),
        (sm.GLM(y, ones, sm.families.Binomial()).fit(), lambda rows: rows.assign(const=1)),
        (sm.formula.logit("y ~ late + income + age", table).fit(disp=0), lambda rows: rows),
    ]
    for model, given in cases:
        with pytest.warns(tc.TreecourseWarning, match="is linear in"):
            explainer = tc.Explainer(model, actions, X, 0, threshold=0.6)
        assert_fewest_changes(
            explainer, X, choices, lambda rows, m=model, f=given: 1 - m.predict(f(rows)) >= 0.6
        )
    refused = {
        "results of fit": sm.Logit(y, ones),
        "not a logistic regression": sm.OLS(y, ones).fit(),
        "an offset": sm.GLM(y, ones, sm.families.Binomial(), offset=X.age).fit(),
        "makes the column 'income:age'": sm.formula.logit("y ~ income:age", table).fit(disp=0),
    }
    for message, model in refused.items():
        with pytest.raises(tc.ModelError, match=message):
            tc.Explainer(model, actions, X, 0)
