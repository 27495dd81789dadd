import treecourse as tc
from tests.ledger.support import write_resealed
from treecourse.cases.proving import proof_part
from treecourse.results.plan import inputs_of


def verdict(case, folder, model=None, **options):
    """What becomes of each claim, by its name."""
    result = tc.verify(write_resealed(case, folder / "case.json"), model, **options)
    return {claim.name: claim for claim in result.claims}


def proved(plan, folder, model=None):
    """The case, once all of it has checked."""
    case = plan.to_case(proof=True)
    claims = verdict(case, folder, model)
    assert not [claim for claim in claims.values() if claim.state == "failed"]
    assert claims["proof"].state == "checked"
    assert claims["proof_trees"].state == ("checked" if model else "unchecked")
    return case


def claiming(case, bound):
    """The case with a bare lower bound in place of its answer."""
    return case | {"plan": case["plan"] | {"status": "unknown", "cost": None, "lower_bound": bound}}


def with_new_proof(case, plan):
    """What the writer makes of a claim, true or not."""
    advisor, _, _, before, after, *_ = inputs_of(plan)
    bare = {key: part for key, part in case.items() if key != "proof"}
    return bare | proof_part(bare, advisor, before, after)


def with_steps(case, steps):
    return case | {"proof": case["proof"] | {"steps": steps}}
