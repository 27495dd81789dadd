"""The policy file as it is written, before it meets a model or a table."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    ValidationError,
    model_validator,
)

from treecourse.actions.grammar import ExpressionError, Node, parse
from treecourse.actions.spec import Number
from treecourse.actions.toml_files import fault_of, fingerprint_of, read_toml
from treecourse.columns import Column
from treecourse.errors import OptionError, PolicyError
from treecourse.models.policy.scale import PointsScale
from treecourse.tables.cells import meaning
from treecourse.tables.names import match_name

FORMAT_VERSION = 1
MAX_ENTRIES = 200  # of each kind


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("should not be empty")
    return text


Words = Annotated[str, AfterValidator(_not_blank)]


class _PolicySection(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class SegmentSpec(_PolicySection):
    when: Words
    cutoff: Number


class DeclineSpec(_PolicySection):
    when: Words
    code: Words | None = None
    text: Words | None = None

    @property
    def name(self) -> str:
        """For a table's cell."""
        return self.code or self.when


class ReasonSpec(_PolicySection):
    code: Words
    text: Words
    features: tuple[str, ...]


class PolicySpec(_PolicySection):
    version: int = FORMAT_VERSION
    cutoff: Number | None = None
    protected: tuple[str, ...] = ()
    scale: PointsScale | None = None
    cutoffs: tuple[SegmentSpec, ...] = ()
    declines: tuple[DeclineSpec, ...] = ()
    reasons: tuple[ReasonSpec, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _check_version(cls, data: Any) -> Any:
        if (version := data.get("version", FORMAT_VERSION)) != FORMAT_VERSION:
            raise ValueError(
                f"version {version!r:.20} is not one that this release reads (1); "
                "upgrade treecourse"
            )
        return data

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        for key in ("cutoffs", "declines", "reasons"):
            if (count := len(getattr(self, key))) > MAX_ENTRIES:
                raise ValueError(f"there are {count:,} [[{key}]]; the limit is {MAX_ENTRIES}")
        return self


_SECTIONS: dict[object, type[BaseModel]] = {
    "scale": PointsScale,
    "cutoffs": SegmentSpec,
    "declines": DeclineSpec,
    "reasons": ReasonSpec,
}


@dataclass(frozen=True)
class Policy:
    spec: PolicySpec
    source: str = field(default="the policy", compare=False)

    def to_dict(self) -> dict[str, Any]:
        return self.spec.model_dump(mode="json", exclude_defaults=True)

    @property
    def fingerprint(self) -> str:
        """A digest of every key, the wording too."""
        return fingerprint_of(self.to_dict())

    @contextmanager
    def at(self, place: str) -> Iterator[None]:
        """Give a fault inside the block its file and its key."""
        try:
            yield
        except ExpressionError as error:
            message = f"In {self.source}, {place}: {error}"
            raise PolicyError(message + "." * (message[-1] not in ".?")) from None

    def conditions(self, key: str) -> Iterator[tuple[str, Node]]:
        """The place and the parsed `when` of each entry under "cutoffs" or "declines"."""
        for number, entry in enumerate(getattr(self.spec, key), 1):
            place = f"{key} {number}, when = {entry.when!r:.100}"
            with self.at(place):
                node = parse(entry.when)
            yield place, node

    def names_read(self) -> Iterator[tuple[str, str]]:
        """Each name in a condition, after the place of that condition."""
        for key in ("cutoffs", "declines"):
            for place, node in self.conditions(key):
                yield from ((place, name) for name in node.names())

    def with_named_levels(self, column: Column) -> Column:
        """People whom a knock-out declines are never booked, so its category is often a new one."""
        if not (column.is_text and column.allows_unseen):
            return column
        known = {meaning(level) for level in column.levels or ()}
        new = {meaning(one): one for one in self.levels_named(column.name)}
        named = tuple(level for key, level in new.items() if key not in known and key != "")
        return replace(column, levels=(*(column.levels or ()), *named), named_levels=named)

    def levels_named(self, name: str) -> list[str]:
        """The texts that the conditions test this column for."""
        return [level for own, level in self._level_tests if match_name(own, [name])]

    @cached_property
    def _level_tests(self) -> list[tuple[str, str]]:
        keys = "cutoffs", "declines"
        return [t for key in keys for _, node in self.conditions(key) for t in _level_tests(node)]

    def threshold_for(self, cutoff: float) -> float:
        return cutoff if self.spec.scale is None else self.spec.scale.probability_for(cutoff)

    def threshold(self, given: float | None) -> float | None:
        """The general cutoff as a probability or a prediction, from here or from the caller."""
        if self.spec.cutoff is None:
            return given
        if given is not None:
            raise OptionError(
                f"The cutoff is given twice: as `cutoff` in {self.source}, and as the threshold. "
                "Leave one out."
            )
        return self.threshold_for(self.spec.cutoff)

    def check_fits(self, is_regression: bool) -> None:
        """That the cutoffs are in a unit that this kind of model has."""
        spec = self.spec
        if is_regression and spec.scale is not None:
            with self.at("[scale]"):
                raise ExpressionError(
                    "points are made from a probability, and a regressor gives none. Leave the "
                    "scale out, and give the cutoffs as predictions"
                )
        cutoffs = {"cutoff": spec.cutoff}
        cutoffs |= {f"cutoffs {n}, cutoff": one.cutoff for n, one in enumerate(spec.cutoffs, 1)}
        for place, cutoff in () if is_regression else cutoffs.items():
            with self.at(place):
                if cutoff is not None and spec.scale is None and not 0 <= cutoff <= 1:
                    raise ExpressionError(
                        f"without a [scale] it is a probability from 0 to 1, not {cutoff:g}"
                    )
                if cutoff is not None and spec.scale is not None and _is_off(spec.scale, cutoff):
                    raise ExpressionError(
                        f"with a [scale] it is in points, and {cutoff:g} points would be odds of "
                        "under 1 to 1,000. For a probability, give the threshold instead"
                    )


def _level_tests(node: Node) -> Iterator[tuple[str, str]]:
    if node.kind in ("==", "!=", "in"):
        names = [one.text for one in node.operands if one.kind == "name"]
        yield from product(names, [one.text for one in node.operands if one.kind == "text"])
    for operand in node.operands:
        yield from _level_tests(operand)


def _is_off(scale: PointsScale, cutoff: float) -> bool:
    """Whether it looks like a probability, and would accept everyone as points."""
    return 0 < cutoff < 1 and scale.probability_for(cutoff) < 1e-3


def as_policy(policy: object) -> Policy | None:
    return None if policy is None else read_policy(policy)


def read_policy(policy: object) -> Policy:
    """Accept the path of a policy file, or its structure as a dictionary."""
    if isinstance(policy, Policy):
        return policy
    if isinstance(policy, str | os.PathLike):
        return _validated(read_toml(policy, "a policy file", PolicyError), str(policy))
    if isinstance(policy, Mapping):
        return _validated(policy, "the policy")
    raise PolicyError(f"policy must be a path or a dictionary, not a {type(policy).__name__}.")


def _validated(data: Mapping[str, Any], source: str) -> Policy:
    try:
        policy = Policy(PolicySpec.model_validate(dict(data)), source)
    except ValidationError as error:
        raise PolicyError(f"In {source}, {_describe(error.errors()[0])}") from None
    list(policy.names_read())
    codes = [reason.code for reason in policy.spec.reasons]
    for number, reason in enumerate(policy.spec.reasons, 1):
        with policy.at(f"reasons {number}"):
            if reason.code in codes[: number - 1]:
                raise ExpressionError(f"the code {reason.code!r} is that of an earlier reason")
            if not reason.features:
                raise ExpressionError("`features` needs at least one name")
    return policy


def _describe(error: Mapping[str, Any]) -> str:
    whole = error["loc"]
    section = _SECTIONS.get(whole[0], PolicySpec) if len(whole) > 1 else PolicySpec
    path, problem = fault_of(error, section.model_fields)
    if error["type"] == "extra_forbidden" and path and whole[-1] in ("cutoff", "protected"):
        problem = f"unknown key {whole[-1]!r}. Top-level keys go above the first section."
    elif error["type"] == "tuple_type" and len(path) == 1 and path[0] in _SECTIONS:
        problem = f"should be a list; start each entry with [[{path[0]}]]."
    place = "".join(f" {key + 1}" if isinstance(key, int) else f", {key}" for key in path)
    return f"{place[2:] or 'top level'}: {problem}"
