from tests.cli.conftest import demo_folder, treecourse  # noqa: F401
