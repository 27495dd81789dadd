import numpy as np
import pytest

import treecourse as tc

pytestmark = pytest.mark.filterwarnings("error::treecourse.TreecourseWarning")


@pytest.mark.parametrize("method", ["recourse_many", "accepts", "audit"])
def test_an_emptied_column_of_the_applicants_gets_a_warning(ex, book, method):
    with pytest.warns(tc.TreecourseWarning, match="age is missing in every row"):
        getattr(ex, method)(book[0][:6].assign(age=None))


def test_an_emptied_column_of_the_reference_gets_a_warning(model, actions, book):
    with pytest.warns(tc.TreecourseWarning, match="In the reference, rate is missing in every"):
        tc.Explainer(model, actions, book[0].assign(rate=np.nan), "yes")


def test_gaps_that_could_be_chance_get_none(model, actions, book):
    X = book[0].assign(rate=lambda X: X.rate.where(X.index % 10 == 9))
    assert len(tc.Explainer(model, actions, X, "yes").accepts(X[:9])) == 9
