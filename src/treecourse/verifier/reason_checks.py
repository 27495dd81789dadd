"""Re-adding a notice's reasons, and grouping and ranking them again."""

import math
from collections import defaultdict
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from treecourse.verifier.case_format import Case, PolicyFile, SavedGap, SavedReasons
from treecourse.verifier.claims import Wrong, require
from treecourse.verifier.expressions import Expression
from treecourse.verifier.facts import Columns

_ROUNDING = 1e-9  # of the size of the leaves


class ReasonChecks:
    def __init__(self, case: Case, reasons: SavedReasons) -> None:
        self.case, self.reasons = case, reasons
        self.file = case.policy.file if case.policy else PolicyFile()

    def sums(self) -> None:
        ledger, gap = self.case.ledger, self.reasons.gap
        cutoff, tolerance = float(ledger.cutoff), ledger.cutoff_tolerance
        if gap is None:
            require(ledger.score >= cutoff - tolerance, "the score falls short, but has no reasons")
            return
        require(ledger.score <= cutoff + tolerance, "the score passes, but has reasons")
        leaves = {entry.tree: entry.leaf_value for entry in ledger.by_tree}
        is_complete = sorted(entry.tree for entry in gap.by_tree) == sorted(leaves)
        require(is_complete, "the trees listed are not those of the ledger")
        names = {entry.feature for entry in ledger.by_feature}
        require(gap.by_feature.keys() == names, "the features listed are not those of the ledger")
        booked = defaultdict(list)
        for entry in gap.by_tree:
            require(entry.parts.keys() <= names, f"tree {entry.tree} has an unknown feature")
            for name, amount in entry.parts.items():
                booked[name].append(amount)
            if entry.mean_leaf_value is not None:
                parts = [leaves[entry.tree], *entry.parts.values()]
                self._adds_up(f"the mean leaf of tree {entry.tree}", entry.mean_leaf_value, parts)
        for name, amount in gap.by_feature.items():
            self._adds_up(f"the part of {name!r}", amount, booked[name])
        self._adds_up("the mean score", gap.mean_score, [ledger.score, *gap.by_feature.values()])

    def groups(self) -> None:
        if (gap := self.reasons.gap) is None:
            return
        due, keys = defaultdict(list), self._keys(gap)
        for name in gap.by_feature:
            due[keys[name]].append(name)
        expected = [(code, sorted(names)) for (code, _), names in due.items()]
        for group in gap.by_group:
            stated = group.code, sorted(group.features)
            require(stated in expected, f"the policy does not group {stated[1]!r} as {stated[0]!r}")
            expected.remove(stated)
            parts = [gap.by_feature[name] for name in group.features]
            self._adds_up(f"the part of the group {stated[1]!r}", group.contribution, parts)
        require(not expected, f"these groups are left out: {expected!r}")

    def ranking(self) -> None:
        stated, count = self.reasons.stated, self._check_knock_outs()
        groups = self.reasons.gap.by_group if self.reasons.gap else []
        taken = {one.code for one in stated[:count]} - {None}
        places, skipped = [one.group for one in stated[count:]], set(self.reasons.skipped or ())
        is_apart = skipped <= set(range(len(groups))) - set(places)
        require(is_apart, "a skipped reason is stated, or is no group")
        require(bool(places) or not skipped, "every reason for the score is skipped")
        ranked = (group for place, group in enumerate(groups) if place not in skipped)
        due = [g.contribution for g in ranked if g.contribution > 0 and g.code not in taken]
        due = sorted(due, reverse=True)[: max(self.reasons.most - count, 1)]
        require(len(set(places)) == len(places), "a reason is given twice")
        texts, amounts = {one.code: one.text for one in self.file.reasons}, []
        for one in stated[count:]:
            if one.group is None or one.group >= len(groups) or one.knock_out is not None:
                raise Wrong(f"the reason {one.text!r} is no group, and no knock-out that applies")
            code = groups[one.group].code
            require(one.code == code and code not in taken, f"{one.text!r} has the wrong code")
            require(one.text == texts.get(code or "", one.text), f"{code!r} has another text")
            amounts.append(groups[one.group].contribution)
        require(amounts == due, f"the reasons count for {amounts!r}, but the largest are {due!r}")

    def _check_knock_outs(self) -> int:
        """That they come first, one for each code. Returns how many there are."""
        by_code: dict[str | int, list[int]] = {}
        for number in self.case.policy.declined_by if self.case.policy else ():
            require(0 < number <= len(self.file.declines), f"there is no knock-out {number}")
            by_code.setdefault(self.file.declines[number - 1].code or number, []).append(number)
        require(len(self.reasons.stated) >= len(by_code), "a knock-out is left out")
        for one, numbers in zip(self.reasons.stated, by_code.values(), strict=False):
            if one.knock_out is None or one.knock_out not in numbers or one.group is not None:
                raise Wrong(f"knock-out {numbers[0]} must come before {one.text!r}")
            spec = self.file.declines[one.knock_out - 1]
            # One that a gap leaves open is quoted, and said not to be ruled out.
            is_worded = spec.text in (None, one.text) or one.text.startswith(f'"{spec.text}" ')
            require(
                one.code == spec.code and is_worded, f"{one.text!r} is not the policy's wording"
            )
        return len(by_code)

    def _keys(self, gap: SavedGap) -> dict[str, tuple[str | None, str]]:
        """Features with one key make one reason: a code, or else a feature's name."""
        columns, computed = Columns(self.case), self.case.ledger.computed
        keys: dict[str, tuple[str | None, str]] = {
            n: (None, n) for n in (*columns, *gap.by_feature)
        }
        for reason in self.file.reasons:
            for name in reason.features:
                with suppress(Wrong):  # neither the model nor a rule reads it
                    keys[name if name in computed else columns.named(name).name] = reason.code, ""
        inputs = dict(computed)
        for rule in self.case.actions.rules:
            dummies = [columns.named(name).name for name in rule.one_hot or rule.thermometer or ()]
            uncoded = [name for name in dummies if keys[name][0] is None]
            keys |= dict.fromkeys(uncoded, (None, "".join(uncoded[:1])))
            if rule.derive is not None:
                read = Expression(rule.formula or "", columns).columns
                inputs[columns.named(rule.derive).name] = [one.name for one in read]
        try:
            order = list(TopologicalSorter(inputs).static_order())
        except CycleError:
            raise Wrong("the formulas go round in a circle") from None
        require(keys.keys() >= set(order), "a computed column is made of unknown ones")
        for name in order:
            shared = {keys[one] for one in inputs.get(name, ())}
            if keys[name][0] is None and len(shared) == 1:
                keys[name] = shared.pop()
        return keys

    def _adds_up(self, what: str, stated: float, parts: list[float]) -> None:
        total = math.fsum(parts)
        size = math.fsum(map(abs, [*parts, self.case.ledger.score])) + 1
        is_same = abs(stated - total) <= _ROUNDING * size
        require(is_same, f"{what} is given as {stated!r}, but comes to {total!r}")
