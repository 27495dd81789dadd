"""The list of a case's claims: those checked here, those for the model, and those left."""

from collections.abc import Iterator
from dataclasses import replace

from treecourse.verifier import ledger_checks as sums
from treecourse.verifier.case_format import Case, SavedLimit, SavedOptions, SavedPlan
from treecourse.verifier.claims import Claim, require, tested
from treecourse.verifier.facts import Columns
from treecourse.verifier.plan_checks import PlanChecks
from treecourse.verifier.policy_checks import PolicyChecks
from treecourse.verifier.proofs.steps import check_proof, makes_a_claim
from treecourse.verifier.reason_checks import ReasonChecks


def _claim(name: str, text: str, fields: str, detail: str = "") -> Claim:
    return Claim(name, text, tuple(fields.split()), detail=detail)


def _within(part: str, keys: str) -> str:
    return "".join(f" {part}.{key}" for key in keys.split())


def checked_alone(case: Case, digest: str) -> Iterator[Claim]:
    """What the file can show by itself."""
    ledger = case.ledger
    yield tested(
        _claim("digest", "the contents match the digest saved with them", "digest"),
        lambda: require(digest == case.digest, "the file was edited after it was saved"),
    )
    yield tested(
        _claim("rows", "the rows and labels fit the columns", "row other ledger.by_feature.label"),
        lambda: _check_rows(case),
    )
    yield tested(
        _claim("trees", "each tree's entry is the difference of its leaves", "ledger.by_tree"),
        lambda: sums.check_trees(ledger),
    )
    yield tested(
        _claim("features", "each feature's entry is the sum of its trees", "ledger.by_feature"),
        lambda: sums.check_features(case),
    )
    totals = _within("ledger", "score other_score gap")
    yield tested(
        _claim("totals", "leaves add up to the scores, and entries to the gap", totals),
        lambda: sums.check_totals(ledger),
    )
    if case.plan is not None or case.other.kind == "comparator":
        yield tested(
            _claim("cutoff", "each score is on the stated side of the cutoff", totals),
            lambda: sums.check_sides(case),
        )
    if case.plan is not None:
        yield from _plan_claims(PlanChecks(case, case.plan))
    if case.policy is not None:
        yield from _policy_claims(PolicyChecks(case, case.policy))
    if case.reasons is not None:
        yield from _reason_claims(ReasonChecks(case, case.reasons))


def _reason_claims(checks: ReasonChecks) -> Iterator[Claim]:
    for name, text, keys, check in (
        ("reasons", "the trees add up to the features and the mean gap", "gap", checks.sums),
        ("groups", "the features add up to the policy's groups", "gap.by_group", checks.groups),
        ("ranking", "the knock-outs come first, then the largest groups", "stated", checks.ranking),
    ):
        yield tested(_claim(name, text, _within("reasons", keys)), check)


def _policy_claims(checks: PolicyChecks) -> Iterator[Claim]:
    text = "the knock-outs decline the row as stated, and no accepted one"
    yield tested(_claim("policy", text, "policy"), checks.knock_outs)
    text = "the threshold, and a ledger's cutoff in points, are the policy's"
    yield tested(_claim("cutoffs", text, "policy.file"), checks.cutoffs)
    if checks.case.plan is not None:
        text, fields = "no step changes a protected feature", "plan.steps"
        yield tested(_claim("protected", text, fields), checks.protected)
        text = "the points follow from the probabilities, and fit the cutoffs in force"
        yield tested(_claim("points", text, _within("plan", "points points_before")), checks.scores)


def under_policy(case: Case, fingerprint: str) -> Claim:
    saved = case.policy and case.policy.fingerprint
    problem = "it was made under another" if saved else "it was made without a policy"
    claim = _claim("policy_file", "the case's policy is the one given", "policy.file")
    return tested(claim, lambda: require(saved == fingerprint, problem))


def _plan_claims(checks: PlanChecks) -> Iterator[Claim]:
    for name, text, keys, check in (
        ("steps", "the steps lead to the planned row", "changes steps", checks.changes),
        ("actions", "the steps keep to the actions and their rules", "changes", checks.actions),
        ("cost", "the cost follows from the tables, within the limits", "cost steps", checks.cost),
        ("status", "the status fits the steps, cost and lower bound", "status", checks.status),
    ):
        yield tested(_claim(name, text, _within("plan", keys)), check)
    if (limits := checks.plan.limits) is not None:
        claim = _claim("limits", "the actions hold this person's own limits", "plan.limits")
        yield tested(claim, lambda: _check_limits(checks.case, limits))


def _check_limits(case: Case, limits: dict[str, SavedLimit]) -> None:
    unset = SavedLimit()
    for name, entry in limits.items():
        saved = case.actions.time if name == "[time]" else case.actions.features.get(name, unset)
        for key, value in vars(entry).items():
            is_held = value in (getattr(unset, key), getattr(saved, key, None))
            require(is_held, f"the actions have another `{key}` for {name!r}")


def _check_rows(case: Case) -> None:
    columns, other = Columns(case), case.other
    for row in (case.row, other.values):
        if row is not None:
            columns.check_row(row)
    require((other.kind == "plan") == (case.plan is not None), "`other.kind` and `plan` disagree")
    require(other.label is None or other.kind == "comparator", "only a comparator has a label")
    require(case.ledger.score_index < case.model.n_scores, "the model has no such score")
    for name in (*case.actions.features, *case.reference):
        require(name in columns, f"{name!r} is described, but is not a column")
    for entry in case.ledger.by_feature:
        is_computed = entry.feature in case.ledger.computed
        label = (not is_computed and columns.named(entry.feature).declared.label) or entry.feature
        require(entry.label == label, f"{entry.feature!r} has another label in the actions")


def needing_the_model(case: Case) -> Iterator[Claim]:
    """The model's own claim comes first: the others mean nothing if it fails."""
    model = _within("model", "fingerprint desired_position threshold n_columns n_scores")
    model += _within("ledger", "score_index score_name unit cutoff cutoff_tolerance bias")
    model += _within("ledger", "computed") if case.ledger.computed else ""
    model += " ledger.other_cutoff policy.n_columns policy.lower_is_better" * bool(case.policy)
    booking = _within("ledger.by_tree", "tree other_leaf other_leaf_value feature split")
    claims = [
        _claim("model", "the fingerprint, the bias and the cutoff are the model's", model),
        _claim(
            "leaves",
            "the saved values lead to these leaves",
            "row other.values ledger.by_tree.leaf ledger.by_tree.leaf_value",
        ),
        _claim(
            "splits",
            "the leaf values and the deciding splits are the model's",
            booking + " ledger.by_tree.split_holds_for",
        ),
        _claim(
            "marks",
            "the marks on fixed features and the library's rounding are right",
            "ledger.by_feature.changeable ledger.library_rounding",
        ),
    ]
    if case.other.values is not None:
        claims.append(_claim("effects", "each feature's effect on its own is right", _EFFECTS))
    if case.plan is not None:
        claims += _verdicts(case.plan)
    if case.proof is not None:
        text = "the trees, cutoffs and computed columns that `proof` rests on are the model's"
        claims.append(_claim("proof_trees", text, "proof.scores proof.computed"))
    yield from (replace(claim, detail="needs the model") for claim in claims)
    if case.proof is None and makes_a_claim(case.plan):
        yield replace(_proof_claim(case), detail="needs the model, as the file holds no proof")


_EFFECTS = "ledger.by_feature.effect_if_changed_alone ledger.other_library_rounding"


def _verdicts(plan: SavedPlan) -> Iterator[Claim]:
    yield _claim(
        "decision",
        "the model decides as the status says, with these probabilities",
        _within("plan", "status probability probability_before"),
    )
    if plan.options.steady and plan.status in ("optimal", "feasible"):
        text = "the plan is steady: going further in its steps is accepted too"
        yield _claim("steady", text, "plan.options.steady")


def _proof_claim(case: Case) -> Claim:
    """It names every option that narrows it, and what a saved proof takes from the file."""
    plan, proof = case.plan, case.proof
    status, text = plan and plan.status, "no allowed {} costs less than the lower bound"
    is_steady = plan is not None and plan.options.steady
    if status == "impossible":
        text = "steady " * bool(is_steady) + "acceptance is impossible, with no allowed {0}"
    elif status == "optimal":
        text = "the {0} is optimal, with no allowed {0} cheaper"
    text = text.format("steady plan" if is_steady else "plan")
    if plan is not None and (limits := _narrowing(plan.options)):
        text += f", given {limits}"
    if proof is not None:
        text = f"by the file's own trees and cutoffs, {text}"
        text += ", apart from those that are barred" * bool(proof.barred)
    return _claim("proof", text, "plan.status plan.lower_bound" + " proof.steps" * bool(proof))


def _narrowing(options: SavedOptions) -> str:
    given = {"budget": options.budget, "max_changes": options.max_changes}
    given["margin"] = options.margin or None
    given["steady"] = None if isinstance(options.steady, bool) else options.steady
    return ", ".join(f"{name}={value!r}" for name, value in given.items() if value is not None)


def proved_alone(case: Case, time_limit: float | None) -> Iterator[Claim]:
    if (proof := case.proof) is not None:
        yield tested(_proof_claim(case), lambda: check_proof(case, proof, time_limit))


def beyond_any_file(case: Case) -> Iterator[Claim]:
    given = "row actions plan.options plan.method model.description model.desired"
    has_threshold = case.model.threshold is not None and not case.policy
    given += " model.threshold" * has_threshold
    policy = ", the policy" * bool(case.policy) + ", the threshold" * has_threshold
    yield _claim(
        "inputs",
        f"the row, the actions{policy} and the options are the right ones",
        given + " policy.file" * bool(case.policy) + " reasons.most" * bool(case.reasons),
        "compare them with your records",
    )
    yield _claim(
        "reference",
        "the ranges, levels and cost tables describe the reference",
        "reference columns",
        "needs the reference table",
    )
    if case.probed is not None and case.probed.steps:
        text = f"these steps behave as they did when probed: {'; '.join(case.probed.steps)}"
        yield _claim("probed", text, "probed", "read their code")
    if case.proof is not None and case.proof.barred:
        names = dict(enumerate(column.name for column in case.columns))
        sets = "; ".join(" and ".join(repr(names.get(n)) for n in one) for one in case.proof.barred)
        text = f"this alternative need not beat the plans that change {sets}"
        yield _claim("barred", text, "proof.barred", "compare them with the cheaper plans")
    if case.plan is not None and case.plan.options.max_distance is not None:
        text = "the planned row is within max_distance of an accepted row"
        yield _claim("distance", text, "plan.options.max_distance", "needs the reference table")
    if case.plan is not None and case.plan.replicas is not None:
        fields = _within("plan", "survival replicas options.survival")
        text = "this share of the replicas accepts the plan, which estimates its survival"
        yield _claim("survival", text, fields, "needs the replicas")
    if case.reasons is not None and case.reasons.gap is not None:
        text = "each tree's parts are those against the rows compared with"
        fields = _within("reasons.gap", "against n_compared by_tree")
        yield _claim("baseline", text, fields, "needs the reference table")
        groups, skipped = enumerate(case.reasons.gap.by_group), case.reasons.skipped or ()
        if left := [one.code or "+".join(one.features) for at, one in groups if at in skipped]:
            text = f"the reasons left out of the ranking count for the applicant: {', '.join(left)}"
            yield _claim("skipped", text, "reasons.skipped", "needs the reference table")
    if case.other.values is None:
        text = "the other row reaches its leaves, with these effects of single features"
        yield _claim("hidden", text, _EFFECTS + " other", "its values were left out")
    if case.other.kind != "plan":
        text = "the other row is a real one" + ", from the reference" * (case.other.kind != "row")
        yield _claim("comparator", text, "other", "compare it with your records")
