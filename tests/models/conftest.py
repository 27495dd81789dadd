import warnings

import pytest

from treecourse.errors import TreecourseWarning

pytest.register_assert_rewrite("tests.models.support")


@pytest.fixture(autouse=True)
def no_unexpected_defaults():
    """A default that is taken with a warning must be one that the test expects."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", TreecourseWarning)
        yield
