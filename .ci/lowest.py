"""Print the lowest release that pyproject.toml allows of each package that a user may install."""

import sys
import tomllib
from pathlib import Path

EXTRAS_FOR_DEVELOPERS = ("dev", "benchmarks")

settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
requirements = settings["build-system"]["requires"] + settings["project"]["dependencies"]
for extra, more in settings["project"]["optional-dependencies"].items():
    if extra not in EXTRAS_FOR_DEVELOPERS:
        requirements += more
for requirement in requirements:
    if ">=" not in requirement.partition(";")[0]:
        sys.exit(f"pyproject.toml gives {requirement} no lower bound.")
    print(requirement.replace(">=", "==", 1))
