from tests.cli.conftest import demo_folder, treecourse  # noqa: F401
from tests.policy.conftest import booster  # noqa: F401
