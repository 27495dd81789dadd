"""What a case claims, and what became of each claim."""

import html
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

State = Literal["checked", "failed", "unchecked"]

_HEADINGS: dict[State, str] = {"failed": "Failed", "checked": "Checked", "unchecked": "Not checked"}


class Wrong(Exception):
    """A claim does not hold. Text from the file goes into the message by `repr`."""


class UnknownName(Wrong):
    """The file names a column or a level that is not there, or that could be one of several."""


class Undecided(Exception):
    """A claim could be neither confirmed nor refuted."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Wrong(otherwise)


def passes(check: Callable[[], object]) -> bool:
    """A check that cannot be read has no verdict: a proof must not drop an option over it."""
    try:
        check()
    except UnknownName:
        raise
    except Wrong:
        return False
    return True


@dataclass(frozen=True)
class Claim:
    """`detail` says why it failed or went unchecked. `fields` are the keys that it is about."""

    name: str
    text: str
    fields: tuple[str, ...]
    state: State = "unchecked"
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.name}: {self.text}" + (f" ({self.detail})" if self.detail else "")


def tested(claim: Claim, check: Callable[[], object]) -> Claim:
    state: State
    try:
        check()
        state, detail = "checked", ""
    except Wrong as fault:
        state, detail = "failed", str(fault)
    except (OverflowError, RecursionError):
        state, detail = "failed", "a number is too large, or a rule too deeply nested"
    except Undecided as reason:
        state, detail = "unchecked", str(reason)
    return Claim(claim.name, claim.text, claim.fields, state, detail)


@dataclass(frozen=True, repr=False)
class Verification:
    """`ok` means that no check failed. It says nothing of the claims in `unchecked`."""

    claims: tuple[Claim, ...]
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.failed

    @property
    def checked(self) -> tuple[Claim, ...]:
        return self._in_state("checked")

    @property
    def failed(self) -> tuple[Claim, ...]:
        return self._in_state("failed")

    @property
    def unchecked(self) -> tuple[Claim, ...]:
        return self._in_state("unchecked")

    @property
    def summary(self) -> str:
        counts = f"{len(self.checked)} checked, {len(self.unchecked)} not checked"
        return f"OK: {counts}" if self.ok else f"FAILED: {len(self.failed)} failed, {counts}"

    def to_dict(self) -> dict[str, Any]:
        """As strict JSON."""
        return {
            "format": "treecourse-verification",
            "version": 1,
            "ok": self.ok,
            "claims": [vars(claim) | {"fields": list(claim.fields)} for claim in self.claims],
            "notes": list(self.notes),
        }

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lines = [self.summary]
        for state, heading in _HEADINGS.items():
            if claims := self._in_state(state):
                lines.append(f"{heading}:")
                lines += [
                    textwrap.fill(str(claim), 100, initial_indent="  ", subsequent_indent=" " * 6)
                    for claim in claims
                ]
        return "\n".join(lines)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"

    def _in_state(self, state: State) -> tuple[Claim, ...]:
        return tuple(claim for claim in self.claims if claim.state == state)
