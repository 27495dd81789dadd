"""The structure of an action file, before it meets a model or a table."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from treecourse.arrays import builtin

FORMAT_VERSION = 1
MAX_MONTHS = 1200

Direction = Literal["fixed", "any", "increase", "decrease"]


def _level(value: Any) -> Any:
    value = builtin(value)
    if not isinstance(value, str | int | float) or value != value:
        raise ValueError(f"should be text or a number, not {value!r}")
    return value


def _lowercase(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


Number = Annotated[float, Field(strict=True, allow_inf_nan=False), BeforeValidator(builtin)]
Positive = Annotated[Number, Field(gt=0)]
NotNegative = Annotated[Number, Field(ge=0)]
Level = Annotated[Any, BeforeValidator(_level)]
Change = Annotated[Direction, BeforeValidator(_lowercase)]
Flag = Annotated[bool, Field(strict=True)]
Transitions = dict[Level, tuple[Level, ...]]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class FeatureSpec(_Section):
    change: Change | None = None
    min: Number | None = None
    max: Number | None = None
    step: Positive | None = None
    min_change: NotNegative | None = None
    max_change: NotNegative | None = None
    max_change_percent: NotNegative | None = None
    weight: Positive = 1.0
    cost: NotNegative | None = None
    levels: tuple[Level, ...] | None = None
    allowed: tuple[Level, ...] | None = None
    transitions: Transitions | None = None
    special: tuple[Level, ...] | None = None
    fillable: Flag = False
    label: str | None = None
    unit: str | None = None
    special_labels: dict[Annotated[str, BeforeValidator(str)], str] | None = None

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """An earlier release's pickles lack the newer keys."""
        super().__setstate__(state | {"__dict__": vars(FeatureSpec()) | state["__dict__"]})

    def range_or(self, low: float, high: float) -> tuple[float, float]:
        """`min` and `max`, with these in place of one that is not given."""
        return low if self.min is None else self.min, high if self.max is None else self.max

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, data: Any) -> Any:
        return {"change": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g})")
        if self.min_change and self.max_change is not None and self.min_change > self.max_change:
            raise ValueError(
                f"min_change ({self.min_change:g}) is above max_change ({self.max_change:g})"
            )
        if self.levels is not None and len(set(self.levels)) < len(self.levels):
            raise ValueError("a level is listed twice")
        return self


_KEYS_OF_RULE = {
    "one_hot": {"optional", "transitions", "cost", "label"},
    "thermometer": {"cost", "label"},
    "require": {"when", "label"},
    "derive": {"formula", "decimals"},
}


class RuleSpec(_Section):
    one_hot: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    optional: Flag = False
    thermometer: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    transitions: Transitions | None = None
    cost: NotNegative | None = None
    label: str | None = None
    require: str | None = None
    when: str | None = None
    derive: str | None = None
    formula: str | None = None
    decimals: Annotated[int, Field(strict=True, ge=-12, le=12)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        kinds = [kind for kind in _KEYS_OF_RULE if getattr(self, kind) is not None]
        if len(kinds) != 1:
            raise ValueError(
                f"a rule has exactly one of {', '.join(_KEYS_OF_RULE)}; start each with [[rules]]"
            )
        stray = self.model_fields_set - _KEYS_OF_RULE[kinds[0]] - {kinds[0]}
        if stray:
            raise ValueError(f"{min(stray)!r} does not go with {kinds[0]!r}")
        if self.derive is not None and self.formula is None:
            raise ValueError("'derive' needs a 'formula'")
        return self


class TimeSpec(_Section):
    max_months: Annotated[int, Field(strict=True, ge=0, le=MAX_MONTHS), BeforeValidator(builtin)]
    cost_per_month: NotNegative = 0.02
    per_month: dict[str, Number] = {}
    per_year: dict[str, Number] = {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.per_month and not self.per_year:
            raise ValueError("name at least one clock under per_month or per_year")
        if both := self.per_month.keys() & self.per_year.keys():
            raise ValueError(f"{min(both)!r} is under both per_month and per_year")
        return self


class FileSpec(_Section):
    version: int = FORMAT_VERSION
    default: Change | None = None
    special: tuple[Level, ...] = ()
    features: dict[Annotated[str, BeforeValidator(str)], FeatureSpec] = {}
    rules: tuple[RuleSpec, ...] = ()
    time: TimeSpec | None = None

    @model_validator(mode="before")
    @classmethod
    def _check_version(cls, data: Any) -> Any:
        version = data.get("version", 1) if isinstance(data, Mapping) else 1
        if version not in range(1, FORMAT_VERSION + 1):
            raise ValueError(
                f"version {version!r} is not one that this release reads (1); upgrade treecourse"
            )
        return data
