import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# The libraries' thread pools only fight each other on small tables.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")  # which LightGBM's estimators ask instead
os.environ.setdefault("MPLBACKEND", "Agg")
gc.set_threshold(100_000)  # with every model library loaded, each collection is slow

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def public_data():
    """The folder of public credit tables, which is not part of the project."""
    folder = Path(os.environ.get("TREECOURSE_DATA", PUBLIC_DATA))
    if not (folder / "heloc.csv").exists():
        pytest.skip("needs the public credit tables: set TREECOURSE_DATA to their folder")
    return folder
