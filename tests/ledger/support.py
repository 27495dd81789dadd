import hashlib
import json

import treecourse as tc
from tests.search import enumeration


def explainer_for(world):
    return tc.Explainer(world.models, world.actions, world.X, world.desired, world.threshold)


def rejected_rows(world, count):
    rejected = world.X[~enumeration.accepted(world, world.X)]
    return [row for _, row in rejected.head(count).astype(object).iterrows()]


def read(path):
    return json.loads(path.read_text("utf-8"))


def write_resealed(case, path):
    """As a forger would, who knows how the digest is made."""
    values = json.loads(json.dumps(case), parse_int=float)
    del values["digest"]
    digest = hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
    path.write_text(json.dumps(case | {"digest": digest}), "utf-8")
    return path


def names(claims):
    return {claim.name for claim in claims}
