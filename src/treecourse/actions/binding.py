"""Binding an action file to a model's columns and a reference table."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pandas as pd

from treecourse.actions import programs
from treecourse.actions.features import Feature
from treecourse.actions.file import Actions
from treecourse.actions.grammar import ExpressionError, Node, parse
from treecourse.actions.limits import Limits
from treecourse.actions.linked_limits import Link, idle_keys, requirements_of
from treecourse.actions.move_builder import MoveBuilder
from treecourse.actions.moves import Derived, Move
from treecourse.actions.rules import Requirement, RuleCompiler
from treecourse.actions.space import ActionSpace
from treecourse.actions.spec import FeatureSpec
from treecourse.arrays import Floats
from treecourse.columns import INFINITIES, Column
from treecourse.errors import ActionsError, DataError, suggestion
from treecourse.notes import warn
from treecourse.printing import percent
from treecourse.tables.names import match_name
from treecourse.tables.schema import Schema, describe_column

_MOST_LABELS_SHOWN = 12
_NO_KEYS = FeatureSpec()


def bind(actions: Actions, columns: Sequence[Column], reference: pd.DataFrame) -> ActionSpace:
    """Check `actions` against the model's `columns` and take ranges and scales from `reference`."""
    if not len(reference):
        raise DataError("The reference has no rows; it should hold past applicants.")
    return _Binder(actions, columns, reference).space()


def rebind(space: ActionSpace, actions: Actions, reference: pd.DataFrame) -> ActionSpace:
    """Other [features] or [time] over the same rules and reference, sharing what they leave."""
    return _Binder(actions, space.schema.columns, reference, space).space()


class _Binder:
    def __init__(
        self,
        actions: Actions,
        columns: Sequence[Column],
        table: pd.DataFrame,
        earlier: ActionSpace | None = None,
    ) -> None:
        self.earlier = earlier
        self.actions, self.spec, self.table = actions, actions.spec, table
        self.columns = {column.name: column for column in columns}
        self.named = self._named_features()
        self.owner: dict[str, Link] = {}  # which rule or clock moves a column
        self.features: dict[str, Feature] = {}

    @cached_property
    def labels(self) -> dict[str, Hashable]:
        return {str(label): label for label in self.table.columns}

    def space(self) -> ActionSpace:
        expressions = self._read_rules()
        schema = self.earlier.schema if self.earlier else Schema(list(self.columns.values()))
        reference = self.earlier.reference if self.earlier else self._encode_reference(schema)
        self._make_features(reference)
        if self.earlier and not all(
            map(_means_same, self.features.values(), self.earlier.features)
        ):
            schema = Schema(schema.columns)  # one that completes rows knows the special codes
        limits = Limits.closed(list(self.features.values()))
        moves = self._moves(limits)
        derived, requirements = self._earlier_rules() or self._compile_rules(expressions)
        features = tuple(self.features.values())
        space = ActionSpace(
            self.actions, schema, reference, features, moves, limits, derived, requirements
        )
        for one in () if self.earlier else derived:
            _warn_if_formula_disagrees(space, one)
        for name, key, why in self._idle_keys():
            if not self._is_as_earlier(self.features[name]):
                place = f"In {self.actions.source}, features.{name}"
                warn(f"{place}: `{key}` has no effect, since {why}.")
        return space

    def _is_as_earlier(self, feature: Feature) -> bool:
        return self.earlier is not None and self.earlier.features[feature.index] is feature

    def _earlier_rules(self) -> tuple[tuple[Derived, ...], tuple[Requirement, ...]] | None:
        """Unless a column that follows others has changed, or what a column's values mean."""
        if self.earlier is None:
            return None
        for new, old in zip(self.features.values(), self.earlier.features, strict=True):
            if new is not old and (new.name in self.owner or not _means_same(new, old)):
                return None
        return self.earlier.derived, self.earlier.requirements

    def _idle_keys(self) -> Iterator[tuple[str, str, str]]:
        """Each feature and key that is given but can mean nothing, and why."""
        for name, link in self.owner.items():
            for key, why in idle_keys(self.features[name], link):
                yield name, key, f"{name!r} is {link} and {why}"
        for rule in self.spec.rules:
            for member in map(self._feature, rule.one_hot or rule.thermometer or ()):
                if None not in (rule.cost, member.spec.cost):
                    yield member.name, "cost", "the rule of its group gives one"
        for name, feature in self.features.items():
            for level in feature.spec.special or ():
                if feature.find_code(level) is None:
                    yield name, "special", f"the model knows no such value as {level!r}"
            for key in feature.spec.special_labels or ():
                if feature.column.is_text or feature.find_code(key) not in feature.special:
                    yield name, "special_labels", f"{key!r} is not one of its special numbers"

    @contextmanager
    def _at(self, place: str) -> Iterator[None]:
        try:
            yield
        except ExpressionError as error:
            message = f"In {self.actions.source}, {place}: {error}"
            raise ActionsError(message + "." * (message[-1] not in ".?")) from None

    def _resolve(self, name: str) -> str:
        found = name if name in self.columns else match_name(name, list(self.columns))
        found = match_name(name, list(self.labels)) if found is None else found
        if found is None:
            hint = suggestion(name, [*self.columns, *self.labels])
            raise ExpressionError(f"neither the model nor the reference has {name!r}.{hint}")
        return str(found)

    def _require(self, name: str) -> str:
        """Resolve a name that a rule reads, adding its column if the model has no use for it."""
        name = self._resolve(name)
        if name not in self.columns:
            column = describe_column(name, self.table[self.labels[name]])
            self.columns[name] = replace(column, infinities=INFINITIES)
        return name

    def _feature(self, name: str) -> Feature:
        return self.features[self._resolve(name)]

    def _named_features(self) -> dict[str, FeatureSpec]:
        named: dict[str, FeatureSpec] = {}
        for name, spec in self.spec.features.items():
            with self._at(f"features.{name}"):
                resolved = self._resolve(name)
                if resolved in named:
                    raise ExpressionError(f"{resolved!r} is named twice")
                named[resolved] = spec
        for name in (column.name for column in self.columns.values() if column.is_offset):
            spec = named.get(name, FeatureSpec())
            with self._at(f"features.{name}"):
                if spec.change not in (None, "fixed"):
                    raise ExpressionError(f"{name!r} is the model's offset, so it must be fixed")
            named[name] = spec.model_copy(update={"change": "fixed"})
        return named

    def _claim(self, name: str, owner: Link) -> None:
        name = self._require(name)
        if self.columns[name].is_offset:
            raise ExpressionError(f"{name!r} is the model's offset, so it cannot be {owner}")
        if name in self.owner:
            raise ExpressionError(f"{name!r} is already {self.owner[name]}")
        self.owner[name] = owner
        spec = self.named.get(name, FeatureSpec())
        if owner != "in a group" and spec.change not in (None, "fixed"):
            raise ExpressionError(
                f"{name!r} is {owner}, so it cannot also be changeable under [features]"
            )

    def _read_rules(self) -> dict[tuple[int, str], Node]:
        expressions = {}
        for position, rule in enumerate(self.spec.rules):
            with self._at(f"rule {position + 1}"):
                for name in rule.one_hot or rule.thermometer or ():
                    self._claim(name, "in a group")
                if rule.derive is not None:
                    self._claim(rule.derive, "derived")
            for key in ("require", "when", "formula"):
                if (text := getattr(rule, key)) is not None:
                    with self._at(f"rule {position + 1}, {key} = {text!r:.100}"):
                        expressions[position, key] = parse(text)
                        for name in expressions[position, key].names():
                            self._require(name)
        if self.spec.time:
            with self._at("[time]"):
                for name in (*self.spec.time.per_month, *self.spec.time.per_year):
                    self._claim(name, "a clock")
        return expressions

    def _encode_reference(self, schema: Schema) -> Floats:
        values, errors = schema.encode(self.table, what="the reference")
        if errors:
            row = min(errors)
            more = f" ({len(errors) - 1:,} more rows have faults.)" if len(errors) > 1 else ""
            hint = self._hint_at_numbering(schema, values)
            raise DataError(f"Row {row + 1} of the reference: {errors[row]}{more}{hint}")
        return values

    def _hint_at_numbering(self, schema: Schema, values: Floats) -> str:
        """For a column that holds only text where the model reads numbers."""
        for index, label in enumerate(schema.labels(self.table)):
            column = schema.columns[index]
            if column.is_text or not np.isnan(values[:, index]).all():
                continue
            texts = sorted(set(map(str, self.table[label].dropna())) - {""})
            if len(texts) > 1:
                listed = ",".join(texts) if len(texts) <= _MOST_LABELS_SHOWN else "A,B,..."
                return (
                    f" The model reads numbers in {column.name!r}. If its text was numbered before "
                    "fitting, list the labels in the order of their numbers (LabelEncoder sorts "
                    f"them): --categories {column.name}={listed} or ModelOptions(categories=)."
                )
        return ""

    def _make_features(self, reference: Floats) -> None:
        undeclared = []
        for index, (name, column) in enumerate(self.columns.items()):
            spec = self.named.get(name, _NO_KEYS)
            follows = self.owner.get(name) in ("derived", "a clock")
            change = "fixed" if follows else spec.change or self.spec.default
            if change is None:
                undeclared.append(name)
            old = self.earlier.features[index] if self.earlier else None
            spec = self._without_unknown_levels(column, spec)
            if old is not None and (spec, change) == (old.spec, old.change):
                self.features[name] = old
                continue
            special = self.spec.special if spec.special is None else spec.special
            new = Feature(index, column, spec, change or "fixed", special, reference[:, index])
            is_measured = old is not None and _means_same(new, old)
            self.features[name] = old.with_spec(spec, new.change) if old and is_measured else new
        if undeclared:
            more = f" and {len(undeclared) - 8} more" if len(undeclared) > 8 else ""
            raise ActionsError(
                f"In {self.actions.source}, no `change` is given for "
                f"{', '.join(map(repr, undeclared[:8]))}{more}. Name every feature under "
                '[features], or put default = "fixed" at the top.'
            )

    def _without_unknown_levels(self, column: Column, spec: FeatureSpec) -> FeatureSpec:
        """A level of the reference that the model never saw is no typo, but is never advised."""
        listed = {*(spec.levels or ()), *(spec.allowed or ())}
        if not (
            column.is_text and listed - {*(column.levels or ())} and column.name in self.labels
        ):
            return spec
        unknown = set(self.table[self.labels[column.name]].dropna().unique()) - set(
            column.levels or ()
        )
        unknown = {one for one in unknown if match_name(str(one), column.levels or ()) is None}
        lists = {"levels": spec.levels, "allowed": spec.allowed}
        kept = {
            key: tuple(level for level in levels if level not in unknown)
            for key, levels in lists.items()
            if levels is not None
        }
        return spec.model_copy(update=kept)

    def _moves(self, limits: Limits) -> tuple[Move, ...]:
        builder, moves, kept = MoveBuilder(limits, self._feature), list[Move | None](), list[int]()

        def keeps(members: list[Feature]) -> bool:
            if self.earlier is None or not all(map(self._is_as_earlier, members)):
                return False
            if (place := self.earlier.move_of_column.get(members[0].index)) is not None:
                moves.append(self.earlier.moves[place])
                kept.extend(member.index for member in members)
            return True

        for name, feature in self.features.items():
            if name in self.owner or not keeps([feature]):
                with self._at(f"features.{name}"):
                    if not self._is_as_earlier(feature):
                        builder.check(feature)
                    if feature.change != "fixed" and name not in self.owner:
                        moves.append(builder.single(feature))
        for position, rule in enumerate(self.spec.rules):
            names = rule.one_hot or rule.thermometer
            if names and not keeps([*map(self._feature, names)]):
                with self._at(f"rule {position + 1}"):
                    moves.append(builder.group(rule))
        if time := self.spec.time:
            clocks = [*map(self._feature, [*time.per_month, *time.per_year])]
            if not (self.earlier and self.earlier.actions.spec.time is time and keeps(clocks)):
                with self._at("[time]"):
                    moves.append(builder.waiting(time))
        if self.earlier:
            limits.take_from(self.earlier.limits, kept)
        return tuple(move for move in moves if move is not None)

    def _compile_rules(
        self, expressions: dict[tuple[int, str], Node]
    ) -> tuple[tuple[Derived, ...], tuple[Requirement, ...]]:
        compiler = RuleCompiler(self._feature)
        derived, requirements = {}, []
        formulas_first = sorted(enumerate(self.spec.rules), key=lambda one: one[1].derive is None)
        for position, rule in formulas_first:
            with self._at(f"rule {position + 1}"):
                if rule.derive is not None:
                    feature = self._feature(rule.derive)
                    if feature.column.is_text:
                        raise ExpressionError(f"{feature.name!r} holds text, not numbers")
                    node = expressions[position, "formula"]
                    formula = compiler.formula(feature.index, node, rule.decimals)
                    carries_on = feature.name in map(self._resolve, node.names())
                    text = str(rule.formula)
                    derived[feature.index] = Derived(feature, formula, text, carries_on)
                elif rule.require is not None:
                    text = rule.require + (f" when {rule.when}" if rule.when else "")
                    require, when = (expressions.get((position, k)) for k in ("require", "when"))
                    assert require is not None
                    requirements += compiler.requirements(
                        require, when, rule.label or text, position
                    )
        for name, link in self.owner.items():
            with self._at(f"features.{name}"):
                feature = self.features[name]
                requirements += requirements_of(feature, link, compiler.traces.get(feature.index))
        with self._at("[[rules]]"):
            return _in_order(derived), tuple(requirements)


def _means_same(new: Feature, old: Feature) -> bool:
    return (new.special_levels, new.spec.levels) == (old.special_levels, old.spec.levels)


def _in_order(derived: dict[int, Derived]) -> tuple[Derived, ...]:
    try:
        order = list(TopologicalSorter({i: d.inputs for i, d in derived.items()}).static_order())
    except CycleError as error:
        names = " -> ".join(derived[index].feature.name for index in error.args[1])
        raise ExpressionError(f"derived features depend on each other: {names}") from None
    return tuple(derived[index] for index in order if index in derived)


def _warn_if_formula_disagrees(space: ActionSpace, derived: Derived) -> None:
    """A formula in the wrong unit would let the smallest change move the feature a long way."""
    rows = space.reference[:10_000]
    rows = rows[
        space.limits.is_known(rows)[:, [*derived.needed, derived.feature.index]].all(axis=1)
    ]
    stored, computed = rows[:, derived.feature.index], programs.run(derived.formula, rows)
    wrong = np.isfinite(computed) & ~np.isclose(computed, stored, rtol=0.05, atol=1e-9)
    if len(rows) and wrong.mean() > 0.25:
        warn(
            f"In {space.actions.source}, {derived.text!r} does not give the reference's "
            f"{derived.feature.name!r} on {percent(wrong.mean(), 0)} of rows (for example "
            f"{computed[wrong][0]:g} against {stored[wrong][0]:g}). Plans use the formula: "
            "check its unit, or set `decimals`."
        )
