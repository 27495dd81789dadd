"""An audit's folder: its files against their sums, each row against the JSON, and the proofs."""

import csv
import hashlib
import heapq
import math
import struct
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from decimal import ROUND_CEILING, Context, Decimal
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from treecourse.verifier.audits.figures import (
    DECLINED,
    DIGEST_SUMS,
    EVERYONE,
    GroupKey,
    Json,
    digest_of,
    key_of,
    require_same,
)
from treecourse.verifier.claims import Undecided, Verification, Wrong, require
from treecourse.verifier.reading import read_json

FIGURES, REPORT, OUTCOMES = "audit.json", "report.html", "outcomes.csv"
PROOFS, SUMS = "proofs", "SHA256SUMS"
MOST_PROOFS = 20

Line = dict[str, str]

_STATUSES = {"with_recourse": ("optimal", "feasible"), "without_recourse": ("impossible",)}
_FEWEST_STEADY = 30
_THREE_DIGITS_UP = Context(3, ROUND_CEILING)


def is_audit_folder(path: Path) -> bool:
    """Any one of its files may have gone missing."""
    return sum((path / name).exists() for name in (FIGURES, OUTCOMES, PROOFS, SUMS)) > 1


class FolderChecks:
    """Each public method tests the claim of its name."""

    def __init__(self, folder: Path, audit: Json, verify_case: Callable[[Path], Verification]):
        self._folder, self._audit, self._verify_case = folder, audit, verify_case

    def files(self) -> None:
        lines = (self._folder / SUMS).read_text("utf-8").splitlines()
        listed = {line[66:]: line[:64] for line in lines}
        files = (path for path in self._folder.rglob("[!.]*") if path.is_file())
        present = {path.relative_to(self._folder).as_posix() for path in files} - {SUMS}
        for name in sorted({FIGURES, REPORT, OUTCOMES, *listed, *present}):
            require(name in present, f"{name!r} is missing")
            require(name in listed, f"{name!r} was added")
            with open(self._folder / name, "rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            require(digest == listed[name], f"{name!r} was edited after it was saved")
        page = (self._folder / REPORT).read_bytes()
        require(self._audit["digest"].encode() in page, "the report is of another audit")

    def rows(self) -> None:
        audits = {"": self._audit, "baseline_": self._audit["baseline"]}
        counts = {prefix: _Recount(audit, prefix) for prefix, audit in audits.items() if audit}
        moved = Counter[tuple[str, str]]()
        for line, keys in self._lines():
            for count in counts.values():
                count.add(line, keys)
            moved[line.get("baseline_outcome", ""), line["outcome"]] += 1
        for count in counts.values():
            count.compare()
        if change := self._audit["change"]:
            found = {a: {b: moved[a, b] for b in row} for a, row in change["transitions"].items()}
            require_same(change["transitions"], found, "change.transitions")

    def drawn(self) -> None:
        steady, counts = self._audit["outcomes"]["steady"], Counter[Any]()
        is_sampled = not (self._audit["settings"]["decide_only"] or self._audit["any_plan"])
        people = [one for one in self._drawn if one[0]["outcome"] == "with_recourse"]
        people = people[: max(len(steady), _FEWEST_STEADY * is_sampled)]
        require({line["row"] for line, _ in people} == set(steady), "the seed draws other people")
        for line, keys in people:
            counts.update((key, name) for key in keys for name in (steady[line["row"]], "examined"))
        stated, names = self._audit["lasting"], ("examined", "with_recourse", "unknown")
        require_same(
            stated, [{n: counts[key_of(one), n] for n in names} for one in stated], "lasting"
        )

    def cases(self) -> None:
        due = {
            f"row-{line['row']}.json": line
            for line, _ in self._drawn[:MOST_PROOFS]
            if line["outcome"] != "unknown"
        }
        for path in self._cases:
            require(path.name in due, f"{path.name!r} is not of the sample that the seed draws")
            try:
                self._tie(read_json(path), due.pop(path.name))
            except Wrong as fault:
                raise Wrong(f"in {path.name!r}, {fault}") from None
        if due:
            raise Undecided(f"there is no case file {min(due)!r}, though its row was drawn")

    def proofs(self) -> None:
        unproved = []
        for path in self._cases:
            result = self._verify_case(path)
            if not result.ok:
                raise Wrong(f"in {path.name!r}, {result.failed[0]}")
            is_open = any(claim.name == "proof" for claim in result.unchecked)
            if is_open or read_json(path)["plan"]["status"] == "unknown":
                unproved.append(path.name)
        if unproved:
            raise Undecided(
                f"{len(unproved)} of {len(self._cases)} hold no proof, such as {unproved[0]!r}; "
                "with the model, they are searched again"
            )

    @cached_property
    def _cases(self) -> list[Path]:
        return sorted((self._folder / PROOFS).glob("[!.]*"))

    @cached_property
    def _drawn(self) -> list[tuple[Line, list[GroupKey]]]:
        seed, size = (self._audit["settings"][name] for name in ("seed", "sample"))
        rejected = (one for one in self._lines() if one[0]["outcome"] not in ("accepted", "error"))
        return heapq.nsmallest(
            size, rejected, lambda one: hashlib.sha256(f"{seed} {one[0]['row']}".encode()).digest()
        )

    def _lines(self) -> Iterator[tuple[Line, list[GroupKey]]]:
        """Each person's, with the groups that they are in."""
        settings, known = self._audit["settings"], set(map(key_of, self._audit["groups"]))
        columns = list(settings["bands"])
        with open(self._folder / OUTCOMES, encoding="utf-8", newline="") as file:
            for number, line in enumerate(csv.DictReader(file), 1):
                require(line["row"] == str(number), f"row {number} is missing or out of place")
                labels = [line[f"group_{column}"] for column in columns]
                for place, key in enumerate(zip(columns, labels, strict=True)):
                    if key not in known:  # an apostrophe keeps a spreadsheet from running it
                        labels[place] = key[1].removeprefix("'")
                crossed = [(" and ".join(columns), ", ".join(labels))] * settings["cross"]
                yield line, [EVERYONE, *zip(columns, labels, strict=True), *crossed]

    def _tie(self, case: Json, line: Line) -> None:
        audit, plan = self._audit, case["plan"]
        require(_row_digest(case, int(line["row"])) == line["digest"], "the row is another's")
        require(case["model"]["fingerprint"] == audit["model"]["fingerprint"], "the model differs")
        require(digest_of(case["actions"]) == audit["inputs"]["actions"], "the actions differ")
        options = {"steady": False, "survival": None} | plan["options"]
        require_same(options, {name: audit["settings"][name] for name in options}, "options")
        is_alike = plan["status"] in (*_STATUSES[line["outcome"]], "unknown")
        require(is_alike, f"the status is {plan['status']!r}, but the outcome {line['outcome']!r}")
        if plan["status"] == "optimal" and line.get("proved") == "1":
            require_same(float(line["cost"]), float(plan["cost"]), "the outcome's cost")


class _Recount:
    """Of one model's columns in the table of outcomes."""

    def __init__(self, audit: Json, prefix: str) -> None:
        self._audit, self._prefix = audit, prefix
        self._counts: defaultdict[Any, Counter[Any]] = defaultdict(Counter)
        self._flags: list[str] | None = None

    def add(self, line: Line, keys: list[GroupKey]) -> None:
        counts, prefix = self._counts, self._prefix
        if self._flags is None:
            starts = tuple(prefix + name for name in ("uses_", "knock_out_", "proved"))
            self._flags = [name for name in line if name.startswith(starts)]
        outcome, digest = line[prefix + "outcome"], int(line[prefix + "digest"], 16)
        for key in keys:
            counts["people", key][outcome] += 1
            counts["any", key][line.get(prefix + "any_outcome")] += 1
            counts["digests"][key] += digest
        if outcome in ("accepted", "error"):
            return
        cost, bound = (_rounded(line.get(prefix + name)) for name in ("cost", "lower_bound"))
        counts["costs"][cost] += 1
        counts["lower_bounds"][bound] += 1
        flags = [name.removeprefix(prefix) for name in self._flags if line[name] == "1"]
        counts["flags"].update(flags)
        declines = [int(name[10:]) for name in flags if name.startswith("knock_out_")]
        for key in keys:
            counts["costs", key][cost] += outcome == "with_recourse"
            for number in [0, *declines] if declines else ():
                counts["declines", key, number].update(("people", outcome))
                counts["declines", key, number]["score_passes"] += int(
                    line[prefix + "score_passes"]
                )

    def compare(self) -> None:
        audit, counts, saved = self._audit, self._counts, self._audit["outcomes"]
        for line in saved["groups"]:
            key = key_of(line)
            name = "everyone" if key == EVERYONE else repr(key)
            require(
                Counter(line["people"]) == counts["people", key], f"the counts of {name} differ"
            )
            self._require_costs(line["costs"], counts["costs", key], name)
            digest = counts["digests"][key] % DIGEST_SUMS
            require(int(line["digest"], 16) == digest, f"{name} are other rows")
        for line in audit["any_plan"]["outcomes"]["groups"] if audit["any_plan"] else ():
            require(Counter(line["people"]) == counts["any", key_of(line)], "any_plan differs")
        for name in ("costs", "lower_bounds"):
            self._require_costs(saved[name], counts[name], f"outcomes.{name}")
        uses = {f"uses_{use['feature']}": use["plans"] for use in audit["features"]}
        uses["proved"] = audit["effort"]["proved_cheapest"] if audit["effort"] else 0
        found = Counter({n: count for n, count in counts["flags"].items() if n[:5] != "knock"})
        require(Counter(uses) == found, "the features used, or the plans proved, differ")
        numbers = Counter[GroupKey]()  # each group has a line for any knock-out, then one for each
        for line in audit["declines"]:
            own = counts["declines", key_of(line), numbers[key_of(line)]]
            require_same(line, {name: own[name] for name in DECLINED}, "declines")
            numbers[key_of(line)] += 1

    def _require_costs(self, stated: Json, found: Counter[Any], whose: str) -> None:
        del found[None]
        counts = Counter({f"{float(cost):.2e}": count for cost, count in stated.items()})
        require(counts == found, f"the costs of {whose} differ")


@lru_cache(2**14)
def _rounded(cell: str | None) -> str | None:
    """Up to three digits, but not for a billionth of the last one."""
    if not cell or not math.isfinite(float(cell)):
        return None
    cost = Decimal(cell)
    sliver = Decimal(1).scaleb(cost.adjusted() - 11) if cost else 0
    return f"{float(_THREE_DIGITS_UP.subtract(cost, sliver)) + 0.0:.2e}"


def _row_digest(case: Json, number: int) -> str:
    """Text stands as its place among the levels, or as -1 if the model never saw it."""
    values = [float(number)]
    for column in case["columns"]:
        value, levels = case["row"][column["name"]], column.get("levels") or []
        if value is not None and any(isinstance(level, str) for level in levels):
            value = levels.index(value) if value in levels else -1
        values.append(math.nan if value is None else float(value) + 0.0)
    return hashlib.sha256(struct.pack(f"<{len(values)}d", *values)).hexdigest()[:32]
