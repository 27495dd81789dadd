"""The formulas of a step's outputs, from running it on stand-ins."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treecourse.actions import programs
from treecourse.models.pipelines.symbolic import terms
from treecourse.models.pipelines.symbolic.recording import Recording, recorded, terms_in
from treecourse.models.pipelines.symbolic.redirecting import Redirector
from treecourse.models.pipelines.symbolic.stand_ins import plain, stand_in
from treecourse.models.pipelines.symbolic.terms import Symbol, Untraceable
from treecourse.notes import silenced

_MOST_CHECKS = 200


class Formulas(NamedTuple):
    outputs: list[Symbol]
    refusals: list[Symbol]  # the conditions on a row under which the step raises
    words: dict[int, set[str]]  # by input, the labels that the step names
    reads_any_label: bool


def formulas_of(step: Any, inputs: Sequence[Symbol], names: Any) -> Formulas:
    """`names` are the columns of the frame that the step is given, or None for an array."""
    if type(step).__name__ == "PolynomialFeatures" and hasattr(step, "powers_"):
        return Formulas([_monomial(inputs, own) for own in step.powers_], [], {}, False)
    raising: frozenset[int] = frozenset()
    while True:
        recording = Recording(raising)
        try:
            outputs = _recorded_run(Redirector().transform_of(step), recording, inputs, names)
            break
        except Untraceable:
            raise
        except Exception as error:  # a user's own code can raise anything
            last = len(recording.questions) - 1
            if last < 0 or last in raising or len(raising) > _MOST_CHECKS:
                cause = " ".join(str(error).split())[:100]
                raise Untraceable(
                    f"it raised {type(error).__name__} on stand-ins: {cause}"
                ) from error
            raising |= {last}
    words: dict[int, set[str]] = {}
    for term, own in recording.words.items():
        for place in programs.columns_of(term.program):
            words.setdefault(place, set()).update(own)
    refusals = [one for turn in sorted(raising) for one in recording.questions[turn]]
    return Formulas(outputs, refusals + recording.failures, words, recording.reads_any_label)


def traced(function: Callable[[Any], Any], term: Symbol) -> Symbol:
    """The formula of a function of one array."""
    try:
        return _recorded_run(lambda table: function(table[:, 0]), Recording(), [term], None)[0]
    except Exception as error:  # it may call a library
        return terms.lost(str(error))


def _recorded_run(
    transform: Callable[[Any], Any], recording: Recording, inputs: Sequence[Symbol], names: Any
) -> list[Symbol]:
    with recorded(recording), silenced(), np.errstate(all="ignore"):
        table = np.column_stack([recording.token(term) for term in inputs])
        if isinstance(names, pd.Index):
            table = pd.DataFrame(table, columns=names)
        elif names is not None:
            table = pd.Series(table[:, 0], name=names)
        found = terms_in(plain(transform(stand_in(table))))
        return [terms.term_of(one) for one in found.flat]


def _monomial(inputs: Sequence[Symbol], powers: np.ndarray) -> Symbol:
    """scikit-learn multiplies from the last factor to the first, in floats."""
    kind = np.result_type(*(one.dtype for one in inputs))
    numbers = (terms.cast(one, kind if kind == np.float32 else float) for one in inputs)
    factors = [one for one, power in zip(numbers, powers, strict=True) for _ in range(power)]
    product = partial(terms.operation, np.multiply)
    return reduce(lambda rest, one: product(one, rest), reversed(factors or [terms.term_of(1.0)]))
