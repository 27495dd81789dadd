"""An audit's figures, worked out again from its saved outcomes."""

import hashlib
import json
import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, pairwise, permutations
from typing import Any

from treecourse.verifier.audits.statistics import Proportion, fisher, ratio_limit
from treecourse.verifier.claims import Wrong, require

Json = dict[str, Any]
GroupKey = tuple[str | None, str | None]

EVERYONE: GroupKey = (None, None)
DIGEST_SUMS = 2**128
DECLINED = "people", "score_passes", "with_recourse", "without_recourse"
_REJECTED = "with_recourse", "without_recourse", "unknown"
_OUTCOMES = "accepted", *_REJECTED, "error"
_MEASURES = "rejected_with_recourse", "recourse_ratio"
_SETTINGS = "cost", "budget", "max_changes", "margin", "max_distance", "steady", "survival"
_MOST_ROWS = 10**11
_DIFFERENCE: tuple[str, ...] = (
    "column",
    "group",
    "measure",
    "against",
    "count",
    "unknown",
    "out_of",
)
_DIFFERENCE += ("other", "other_unknown", "other_out_of", "p_value")


def digest_of(value: Any) -> str:
    plain = json.loads(json.dumps(value), parse_int=float)
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()


def require_same(stated: Any, found: Any, place: str) -> None:
    """A dictionary may state more than was found. Counts are exact, and other numbers nearly so."""
    if isinstance(found, dict) and isinstance(stated, dict):
        for key, value in found.items():
            require(key in stated, f"{place}.{key} is missing")
            require_same(stated[key], value, f"{place}.{key}")
    elif isinstance(found, list) and isinstance(stated, list):
        require(len(stated) == len(found), f"{place} has {len(stated)} entries, not {len(found)}")
        for number, pair in enumerate(zip(stated, found, strict=True)):
            require_same(*pair, f"{place}.{number}")
    elif isinstance(found, float) and type(stated) in (int, float):
        # The logarithms of large factorials leave a chance fewer digits than a share has.
        loose, tight = {"rel_tol": 1e-4, "abs_tol": 1e-290}, {"rel_tol": 1e-7, "abs_tol": 1e-11}
        if not math.isclose(stated, found, **loose if place.endswith("p_value") else tight):
            raise Wrong(f"{place} is given as {stated!r}, but is {found!r}")
    elif stated != found:
        raise Wrong(f"{place} is given as {stated!r:.80}, but is {found!r:.80}")


def key_of(line: Json) -> GroupKey:
    return line["column"], line["group"]


class AuditChecks:
    """Each public method tests the claim of its name. Version 1 has only each group's counts."""

    def __init__(self, audit: Json) -> None:
        self.audit, self.settings = audit, audit["settings"]
        self.confidence, self.saved = self.settings["confidence"], audit.get("outcomes")
        if self.saved is None:
            require(audit["version"] == 1, "the outcomes are missing")
            lines = [audit["summary"] | {"column": None, "group": None}, *audit["groups"]]
            people = [line | {"error": line["errors"]} for line in lines]
        else:
            lines = self.saved["groups"]
            people = [line["people"] for line in lines]
        self.lines = {key_of(line): line for line in lines}
        require(len(self.lines) == len(lines), "a group is listed twice")
        self.people = {
            key: {name: one[name] for name in _OUTCOMES}
            for key, one in zip(self.lines, people, strict=True)
        }
        counts = [count for one in self.people.values() for count in one.values()]
        require(all(0 <= n == int(n) < _MOST_ROWS for n in counts), "a count is not one")
        self.columns: dict[str, list[GroupKey]] = {}
        for key in self.lines:
            if key[0] is not None:
                self.columns.setdefault(key[0], []).append(key)

    def totals(self) -> None:
        for column, keys in self.columns.items():
            tables = {"counts": self.people}
            if self.saved:
                tables["costs"] = {key: line["costs"] for key, line in self.lines.items()}
                total = sum(int(self.lines[key]["digest"], 16) for key in keys) % DIGEST_SUMS
                require(total == int(self.lines[EVERYONE]["digest"], 16), "the digests differ")
            for name, table in tables.items():
                whole = sum((Counter(table[key]) for key in keys), Counter[str]())
                problem = f"the {name} by {column!r} do not add up to everyone's"
                require(whole == Counter(table[EVERYONE]), problem)
        if self.saved is None:
            return
        for key, line in self.lines.items():
            plans = 0 if self.settings["decide_only"] else self.people[key]["with_recourse"]
            require(sum(line["costs"].values()) == plans, "the costs are not one for each plan")
        groups = [[*key, line["digest"]] for key, line in self.lines.items() if key != EVERYONE]
        digests = {"applicants": self.lines[EVERYONE]["digest"]}
        digests["groups"] = digest_of(groups) if groups else None
        digests["policy"] = (self.audit["model"]["policy"] or {}).get("fingerprint")
        self._same("inputs", digests)

    def shares(self) -> None:
        self._same("summary", self._figures(EVERYONE))
        groups = [
            {"column": key[0], "group": key[1], "small": self._is_small(key), **self._figures(key)}
            for keys in self.columns.values()
            for key in keys
        ]
        self._same("groups", groups)

    def gaps(self) -> None:
        stated, found = {(gap["column"], gap["measure"]): gap for gap in self.audit["gaps"]}, []
        for column, keys in self.columns.items():
            for measure in _MEASURES:
                usable = [key for key in keys if self.share(key, measure).size]
                large = [key for key in usable if not self._is_small(key)]
                parts = {k[1]: self.share(k, measure) for k in (large if large[1:] else usable)}
                if len(parts) > 1:
                    gap = self._gap(list(parts.values()))
                    named = stated[column, measure]
                    apart = parts[named["highest"]].least - parts[named["lowest"]].least
                    require_same(apart, gap["gap"], f"the gap of the groups named for {column!r}")
                    found.append(
                        {"column": column, "measure": measure, "small": not large[1:]} | gap
                    )
        self._same("gaps", found)

    def impact(self) -> None:
        self._same("groups", [one for keys in self.columns.values() for one in self._impact(keys)])

    def differences(self) -> None:
        tests, found, corrected = list(self._tests()), {}, 0.0
        for rank, place in enumerate(sorted(range(len(tests)), key=lambda n: tests[n]["p_value"])):
            corrected = max(corrected, (len(tests) - rank) * tests[place]["p_value"])
            if corrected <= 1 - self.confidence:
                found[place] = tests[place] | {"p_value": corrected}
        self._same("comparisons", len(tests))
        order = sorted(found, key=lambda n: (found[n]["against"], found[n]["measure"], n))
        self._same("differences", [found[place] for place in order])

    def lasting(self) -> None:
        parts = self._steady()
        found = [
            {"share": one.least, "share_max": one.most}
            | dict(zip(("ci_low", "ci_high"), one.limits(self.confidence), strict=True))
            for one in parts.values()
        ]
        self._same("lasting", found)
        sampled = Counter[str](self.audit["outcomes"]["steady"].values())
        whole = Proportion(sampled["with_recourse"], sampled["unknown"], sampled.total())
        require(parts.get(EVERYONE, (0, 0, 0)) == whole, "the sample has other outcomes")
        for column, keys in self.columns.items():
            sums = tuple(sum(parts[key][n] for key in keys if key in parts) for n in range(3))
            require(sums == whole, f"the sample by {column!r} does not add up to everyone's")

    def curve(self) -> None:
        everyone, found = self.share(EVERYONE, "rejected_with_recourse"), []
        for point in self.audit["curve"]:
            sure, unknown = point["with_recourse"], point["unknown"]
            if point["budget"] == self.settings["budget"]:
                sure, unknown = everyone.sure, everyone.unknown
            elif self.saved:
                most = math.inf if point["budget"] is None else point["budget"] * (1 + 1e-10)
                sure, possible = (
                    sum(count for cost, count in self.saved[name].items() if float(cost) <= most)
                    for name in ("costs", "lower_bounds")
                )
                unknown = possible - sure
            part = Proportion(sure, unknown, everyone.size)
            shares = {"rejected_with_recourse": part.least, "rejected_with_recourse_max": part.most}
            found.append({"with_recourse": sure, "unknown": unknown, **shares})
        self._same("curve", found)
        budgets = [point["budget"] for point in self.audit["curve"]]
        require(not budgets or self.settings["budget"] in budgets, "the budget is not on the curve")

    def effort(self) -> None:
        plans, uses = self.people[EVERYONE]["with_recourse"], self.audit["features"]
        self._same("features", [{"share": use["plans"] / plans} for use in uses])
        costs = self.lines[EVERYONE].get("costs")
        if costs or self.audit["effort"]:
            found = {"count": plans, "mean_changes": sum(use["plans"] for use in uses) / plans}
            bins = self.audit["effort"]["bins"]
            require(sum(one["count"] for one in bins) == plans, "the bins do not hold every plan")
            if costs:
                edges = [0.0, *(one["high"] for one in bins)]
                heights = Counter[int]()
                for cost, count in costs.items():
                    heights[bisect_left(edges[1:-1], float(cost) * (1 - 1e-12))] += count
                found["bins"] = [
                    {"low": low, "high": edges[1] * (n + 1), "count": heights[n]}
                    for n, (low, _) in enumerate(pairwise(edges))
                ]
                found |= {"median": _quantile(costs, 0.5), "p90": _quantile(costs, 0.9)}
            self._same("effort", found)

    def samples(self) -> None:
        self._segments()
        for name, whom in (("realism", "with_recourse"), ("blockers", "without_recourse")):
            if part := self.audit[name]:
                out_of = self.people[EVERYONE][whom]
                size = min(out_of, self.settings["sample"])
                self._same(name, {"count": size, "out_of": out_of})
                if name == "blockers":
                    shares = [{"share": limit["opens"] / size} for limit in part["limits"]]
                    self._same(name, {"limits": shares})
                for spread in (part, part["real"]) if name == "realism" else ():
                    held = sum(one["count"] for one in spread["bins"])
                    require(held == spread["count"], "the bins of realism do not hold everyone")

    def declines(self) -> None:
        lines: dict[GroupKey, list[Json]] = {}
        for line in self.audit["declines"]:
            lines.setdefault(key_of(line), []).append(line)
        for column, keys in self.columns.items():
            sums = [
                {name: sum(one[name] for one in alike) for name in DECLINED}
                for alike in zip(*(lines[key] for key in keys), strict=True)
            ]
            require_same(lines[EVERYONE], sums, f"everyone's declines, by {column!r}")

    def change(self) -> None:
        moved = self.audit["change"]["transitions"]
        then = {before: sum(moved[before].values()) for before in _OUTCOMES}
        now = {after: sum(moved[before][after] for before in _OUTCOMES) for after in _OUTCOMES}
        baseline = AuditChecks(self.audit["baseline"]).people[EVERYONE]
        require([then, now] == [baseline, self.people[EVERYONE]], "the transitions do not add up")
        out, stuck, unknown = _OUTCOMES[:2], _OUTCOMES[2:3], _OUTCOMES[3:4]

        def people(before: Iterable[str], after: Iterable[str]) -> int:
            return sum(moved[one][other] for one in before for other in after)

        size, gained, lost = (
            people(_OUTCOMES[:4], _OUTCOMES[:4]),
            people(stuck, out),
            people(out, stuck),
        )
        gains = Proportion(gained, people(stuck + unknown, out + unknown) - gained, size)
        losses = Proportion(lost, people(out + unknown, stuck + unknown) - lost, size)
        gain, loss = (one.limits((1 + self.confidence) / 2) for one in (gains, losses))
        found: Json = {"rows": size, "gained": gained, "lost": lost}
        found["recourse_ratio_change_min"] = gains.least - losses.most if size else -1.0
        found["recourse_ratio_change_max"] = gains.most - losses.least if size else 1.0
        self._same("change", found | {"ci_low": gain[0] - loss[1], "ci_high": gain[1] - loss[0]})

    def changed(self) -> None:
        then, settings = self.audit["previous"], {"steady": False, "survival": None}
        settings |= then["settings"]
        found: Json = {"cutoff": self.audit["model"]["threshold"] != then["model"]["threshold"]}
        found["settings"] = [name for name in _SETTINGS if self.settings[name] != settings[name]]
        both, now, old = (self.audit, then), self.audit["inputs"], then.get("inputs")
        if old:
            names = "model", "policy", "actions", "reference", "applicants"
            found |= {name: now[name] != old[name] for name in names}
        else:
            found["actions"] = len({one["actions"]["fingerprint"] for one in both}) > 1
        if not old or now.get("layout") != old.get("layout"):
            found["reference"] = len({one["model"]["reference_rows"] for one in both}) > 1 or None
            found["applicants"] = len({one["summary"]["rows"] for one in both}) > 1 or None
        self._same("changed", found)

    def honoured(self) -> None:
        counts = self.audit["honoured"]
        issued = sum(counts[name] for name in ("honoured", "rejected", "unreadable", "unmatched"))
        self._same("honoured", {"issued": issued})
        require(counts["declined"] <= counts["rejected"], "more are declined than rejected")

    def share(self, key: GroupKey, measure: str) -> Proportion:
        people = self.people[key]
        rejected = sum(people[name] for name in _REJECTED)
        if measure == "acceptance":
            return Proportion(people["accepted"], 0, people["accepted"] + rejected)
        accepted = people["accepted"] * (measure == "recourse_ratio")
        return Proportion(
            accepted + people["with_recourse"], people["unknown"], accepted + rejected
        )

    def compared(self) -> dict[str, dict[GroupKey, Proportion]]:
        """The shares among which differences are looked for."""
        with_any = AuditChecks(self.audit["any_plan"]) if self.audit.get("any_plan") else self
        own = {key: self.share(key, "rejected_with_recourse") for key in self.people}
        found = {
            "acceptance": {key: self.share(key, "acceptance") for key in self.people},
            "recourse": {key: with_any.share(key, "rejected_with_recourse") for key in self.people},
            "lasting": self._steady() if with_any is self else own,
        }
        if everyones := self.lines[EVERYONE].get("costs"):
            median = _quantile(everyones, 0.5)
            cut = min((c for c in map(float, everyones) if c > median), default=median)
            found["effort"] = {}
            for key, line in self.lines.items():
                dear = sum(count for cost, count in line["costs"].items() if float(cost) >= cut)
                found["effort"][key] = Proportion(dear, 0, sum(line["costs"].values()))
        return found

    def _segments(self) -> None:
        """Only what follows from their counts: to count again takes the rows and the model."""
        if not (found := self.audit.get("segments")):
            return
        sampled, stuck = found["found_on"] + found["counted_on"], found["without_recourse"]
        people = self.people[EVERYONE]
        rejected = sum(people[name] for name in ("with_recourse", "without_recourse", "unknown"))
        fits = sampled <= rejected and found["covered"] <= stuck <= people["without_recourse"]
        require(fits, "the segments count more people than there are")
        for one in found["rules"]:
            share = Proportion(one["without_recourse"], one["unknown"], one["rejected"])
            helped = share.size - share.sure - share.unknown
            require(helped >= 0 and share.sure <= found["covered"], "a segment does not add up")
            require(not (one["proved"] and helped), "somebody in a proved segment has a plan")
            low, high = share.limits(self.settings["confidence"])
            require_same(one, {"ci_low": low, "ci_high": high}, "a segment")

    def _same(self, key: str, found: Any) -> None:
        require_same(self.audit[key], found, key)

    def _is_small(self, key: GroupKey) -> bool:
        return bool(self.share(key, "rejected_with_recourse").size < self.settings["small_group"])

    def _steady(self) -> dict[GroupKey, Proportion]:
        return {
            key_of(line): Proportion(line["with_recourse"], line["unknown"], line["examined"])
            for line in self.audit.get("lasting", ())
        }

    def _figures(self, key: GroupKey) -> Json:
        people, scored = self.people[key], self.share(key, "acceptance")
        found: Json = {name: people[name] for name in _OUTCOMES[:4]}
        found |= {"rows": sum(people.values()), "errors": people["error"]}
        found["rejected"] = scored.size - scored.sure
        found["acceptance_rate"] = scored.least if scored.size else None
        for measure in _MEASURES:
            part = self.share(key, measure)
            ends = (
                (part.least, part.most, *part.limits(self.confidence)) if part.size else [None] * 4
            )
            names = (measure + ending for ending in ("", "_max", "_ci_low", "_ci_high"))
            found.update(zip(names, ends, strict=True))
        if (costs := self.lines[key].get("costs")) is not None:
            found["median_cost"] = _quantile(costs, 0.5) if costs else None
        return found

    def _gap(self, parts: list[Proportion]) -> Json:
        each = 1 - (1 - self.confidence) / math.comb(len(parts), 2)
        ends = [(part.least, part.most, *part.limits(each)) for part in parts]
        lower = [
            a[0] - b[1] - math.hypot(a[0] - a[2], b[3] - b[1]) for a, b in permutations(ends, 2)
        ]
        return {
            "gap": max(one[0] for one in ends) - min(one[0] for one in ends),
            "gap_min": max(max(one[0] for one in ends) - min(one[1] for one in ends), 0.0),
            "gap_max": max(a[1] - b[0] for a, b in permutations(ends, 2)),
            "ci_low": max(*lower, 0.0),
            "ci_high": min(-min(lower), 1.0),
        }

    def _impact(self, keys: list[GroupKey]) -> Iterator[Json]:
        parts = {key: part for key in keys if (part := self.share(key, "acceptance")).size}
        best = [key for key, part in parts.items() if part.size >= self.settings["small_group"]]
        best = best if best[1:] and any(parts[key].sure for key in best) else [*parts]
        top = max((parts[key].least for key in best), default=0)
        shared = 1 - (1 - self.confidence) / max(len(best), 1)
        # Each rate with its lower limit, then with its upper one; alone, then sharing the error.
        ends = {
            key: [(part.least, end) for at in (self.confidence, shared) for end in part.limits(at)]
            for key, part in parts.items()
        }
        names = "impact_ratio", "impact_ratio_ci_low", "impact_ratio_ci_high"
        for key in keys:
            if key not in parts or not top:
                yield dict.fromkeys(names)
                continue
            own, rivals = ends[key], [ends[other] for other in best if other != key]
            cap = [1.0] * (key in best)
            low = min(cap + [ratio_limit(own[0], rival[1], -1) for rival in rivals])
            high = min(cap + [ratio_limit(own[3], rival[2], 1) for rival in rivals])
            yield dict(zip(names, (parts[key].least / top, low, high), strict=True))

    def _tests(self) -> Iterator[Json]:
        before = AuditChecks(self.audit["previous"]).compared() if self.audit["previous"] else {}
        for measure, shares in self.compared().items():
            pairs = []
            for keys in self.columns.values():
                own = [key for key in keys if key in shares and shares[key].size]
                if len(own) == 2:
                    own = [
                        (max if measure == "effort" else min)(own, key=lambda k: shares[k].least)
                    ]
                for key in own:
                    rest = (a - b for a, b in zip(shares[EVERYONE], shares[key], strict=True))
                    pairs.append(("others", key, Proportion(*rest)))
            then = before.get(measure, {}) if measure in ("acceptance", "recourse") else {}
            pairs += [("previous", key, then[key]) for key in shares if key in then]
            for against, key, other in pairs:
                if shares[key].size and other.size:
                    values = (
                        *key,
                        measure,
                        against,
                        *shares[key],
                        *other,
                        fisher(shares[key], other),
                    )
                    yield dict(zip(_DIFFERENCE, values, strict=True))


def _quantile(costs: Mapping[str, int], share: float) -> float:
    values = sorted(costs, key=float)
    running = list(accumulate(costs[value] for value in values))
    return float(values[bisect_left(running, share * running[-1])])
