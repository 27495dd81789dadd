from types import SimpleNamespace

import pandas as pd
import pytest

import treecourse as tc
from treecourse.demo.files import write_demo_files


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_demo_files(folder)
    train = pd.read_csv(folder / "train.csv", index_col="id")
    applicants = pd.read_csv(folder / "applicants.csv", index_col="id")
    model = folder / "model.json"
    ex = tc.Explainer(model, folder / "actions.toml", train, desired=0)
    rejected = applicants[~ex.accepts(applicants)]
    return SimpleNamespace(
        folder=folder, model=model, ex=ex, train=train, rejected=rejected, row=rejected.iloc[1]
    )
