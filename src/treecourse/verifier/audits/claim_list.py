"""The list of an audit's claims: those checked here, and those that need its inputs."""

import csv
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from treecourse.errors import DataError
from treecourse.verifier.audits.figures import AuditChecks, Json, digest_of
from treecourse.verifier.audits.folder import FolderChecks
from treecourse.verifier.claims import Claim, Wrong, require, tested

# Each has a name, a text, the keys that it is about, and the key without which it is not made.
_FIGURES = (
    ("totals", "each column's groups add up to everyone", "outcomes inputs.groups", "summary"),
    ("shares", "the shares and intervals follow from the counts", "summary groups", "summary"),
    ("gaps", "so do the gaps and their intervals", "gaps", "summary"),
    ("impact", "so do the impact ratios and their intervals", "groups.impact_ratio", "outcomes"),
    (
        "differences",
        "the differences stated are all those that chance does not explain",
        "comparisons differences",
        "outcomes",
    ),
    ("lasting", "the shares with a steady plan follow from the sample", "lasting", "outcomes"),
    ("curve", "the curve's shares follow from its counts or the costs", "curve", "summary"),
    ("effort", "the effort and the features' shares add up", "effort features", "summary"),
    ("samples", "the samples have their sizes, and their shares add up", "blockers", "summary"),
    ("declines", "the knock-outs' counts add up over the groups", "declines", "declines"),
    ("change", "the change follows from the transitions", "change", "baseline"),
    ("changed", "the inputs said to have changed have other digests", "changed", "previous"),
    ("honoured", "the counts of last time's plans add up", "honoured", "honoured"),
)
_FOLDER = (
    ("files", "the files are those that were written, unedited"),
    ("rows", "each person's outcome adds up to the counts and costs in the JSON"),
    ("drawn", "the seed draws the sample for steady plans, which adds up by group"),
    ("cases", "the cases are of the people drawn, and give their outcomes under these inputs"),
    ("proofs", "every case passes its own checks, and its proof holds for the trees in it"),
)
_PARTS = "baseline", "any_plan", "previous"
_READDED = {"format", "version", "release", "date", "digest", "summary", "groups", "gaps", "curve"}
_READDED |= {"comparisons", "differences", "change", "changed", "honoured", "inputs", *_PARTS}


def check_version(audit: Json, path: Any) -> None:
    if audit.get("version") not in (1, 2):
        raise DataError(
            f"{path} has version {audit.get('version')!r:.20}, and this release reads versions "
            "1 and 2. Upgrade treecourse."
        )


def attempted(claim: Claim, check: Callable[[], object]) -> Claim:
    """The file is read as it comes, so a part that is missing or of the wrong kind fails."""

    def guarded() -> None:
        try:
            check()
        except OSError as error:
            raise Wrong(f"cannot read {error.filename!r}") from None
        except DataError as error:
            raise Wrong(str(error)) from None
        except (
            LookupError,
            TypeError,
            ValueError,
            AttributeError,
            ArithmeticError,
            csv.Error,
        ) as e:
            raise Wrong(f"a part is missing or damaged: {str(e)!r:.80}") from None

    return tested(claim, guarded)


def readded(audit: Json) -> Iterator[Claim]:
    claim = Claim("digest", "the contents match the digest saved with them", ("digest",))
    if audit["version"] == 1 and "digest" not in audit:
        yield Claim(claim.name, claim.text, claim.fields, detail="version 1 has no digest")
    else:
        saved = {key: value for key, value in audit.items() if key != "notes"} | {"digest": None}
        is_same = audit.get("digest") and audit["digest"] == digest_of(saved)
        yield tested(claim, lambda: require(is_same, "the file was edited after it was saved"))
    for name, text, keys, needs in _FIGURES:
        if needs == "summary" or audit.get(needs):
            yield attempted(Claim(name, text, tuple(keys.split())), partial(_check, audit, name))
    for part in filter(audit.get, _PARTS):
        claim = Claim(part, f"the same holds for the audit under `{part}`", (part,))
        yield attempted(claim, partial(_check_part, audit[part]))


def in_folder(checks: FolderChecks) -> Iterator[Claim]:
    for name, text in _FOLDER:
        yield attempted(Claim(name, text, ("outcomes",)), getattr(checks, name))


def needing_inputs(audit: Json, has_folder: bool) -> Iterator[Claim]:
    for name, what in (("model", "model"), ("actions", "action file"), ("reference", "reference")):
        keys = (f"inputs.{name}", name)
        yield Claim(name, f"it was made with this {what}", keys, detail=f"needs the {what}")
    if isinstance(audit.get("model"), dict) and audit["model"].get("policy"):
        keys = ("inputs.policy", "model.policy")
        yield Claim("policy", "it was made under this policy", keys, detail="needs the policy")
    keys, text = ("inputs.applicants", "inputs.groups"), "it is of these applicants and groups"
    yield Claim("applicants", text, keys, detail="needs the applicants")
    rest = tuple(key for key, value in audit.items() if value and key not in _READDED)
    named = ", ".join(key for key in rest if key.isidentifier() and key not in ("model", "actions"))
    text = f"the search gives what is saved under: {named:.400}"
    if audit["version"] == 1:
        text, detail = (
            "the search gives the other counts",
            "version 1 lacks what a second run needs",
        )
        yield Claim("details", text, ("groups", "curve", *rest), detail=detail)
        rest, text = ("summary",), "the search gives the overall counts"
    yield Claim("search", text, rest, detail="needs all the inputs")
    if audit.get("honoured"):
        text = "today's decision accepts that many of last time's plans"
        yield Claim("plans", text, ("honoured",), detail="needs those plans, and all the inputs")
    if has_folder:
        yield Claim("report", "the report shows these figures", (), detail="needs the model")
    for part in filter(audit.get, ("baseline", "previous")):
        text = f"the {part} audit's own outcomes are true"
        yield Claim(f"{part}_search", text, (part,), detail="verify it with its own inputs")
    text = "the date and the release are true, and nobody wrote the whole anew"
    detail = "a digest is no signature: compare it with the one on your records"
    yield Claim("origin", text, ("date", "release"), detail=detail)


def _check(audit: Json, name: str) -> None:
    getattr(AuditChecks(audit), name)()


def _check_part(audit: Json) -> None:
    require(not audit.get("previous"), "it holds an earlier audit in turn")
    for claim in readded(audit):
        is_sealed_outside = claim.name == "digest" and not audit.get("digest")
        require(claim.state != "failed" or is_sealed_outside, claim.detail)
