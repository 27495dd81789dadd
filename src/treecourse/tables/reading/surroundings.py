"""Finding the table among what people put around it: titles, units, totals and footnotes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from treecourse.errors import DataError
from treecourse.notes import warn
from treecourse.tables.names import fold, loose, quoted
from treecourse.tables.reading.raw_cells import CellBatch, Source, check_width
from treecourse.tables.spelling import DASHES, is_number, word_value

Rows = Sequence[Sequence[str]]

SAMPLE_ROWS = 200  # the header is among these

_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale"}
_MOST_FOOTER_ROWS = 10


def names_found(row: Sequence[str], names: Sequence[str]) -> int:
    return len(set(map(loose, row)) & set(map(loose, names))) if names else 0


def filled(row: Sequence[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def find_header(rows: Rows, names: Sequence[str]) -> int | None:
    """The row with most of `names`, or else the fullest row above the first row of data."""
    widest = max(map(filled, rows), default=0)
    if not widest:
        return None
    wanted = set(map(loose, names))
    best, most = None, 0
    for place, row in enumerate(rows if wanted else ()):
        if (found := len(wanted.intersection(map(loose, row)))) > most:
            best, most = place, found
            if found == len(wanted):
                break
    if best is not None and (most > 1 or filled(rows[best]) > widest / 2):
        return best
    fullest = 0
    for place, row in enumerate(rows):
        if filled(row) > widest / 2 and any(map(is_number, row)):
            return fullest if filled(rows[fullest]) > max(widest / 2, filled(row) / 2) else place
        if filled(row) > filled(rows[fullest]):
            fullest = place
    return fullest


def read_header(rows: Rows, names: Sequence[str], name: str) -> tuple[int, list[str]]:
    """The place of the header among the rows, and its labels."""
    if (header := find_header(rows[:SAMPLE_ROWS], names)) is None:
        raise DataError(f"{name} is empty.")
    labels = [cell.strip() for cell in rows[header]]
    named = [label for label in labels if label]
    if all(map(is_number, named)) and named != [str(place) for place in range(len(named))]:
        raise DataError(f"{name} starts with numbers. Add a first row that names the columns.")
    check_width(len(labels), name)
    return header, labels


def without_margins(source: Source) -> Source:
    """A source without its empty rows, a first row of units, or closing totals and notes."""
    noted: set[int] = set()

    def leave_out(batch: CellBatch, found: dict[int, str]) -> CellBatch:
        for place, kind in found.items():
            if (line := int(batch.lines[place])) not in noted:
                noted.add(line)
                start = quoted(" ".join(filter(None, batch.row(place))))
                warn(f"{source.place(line)} was left out as {kind}: {start}.")
        return batch.only(~np.isin(np.arange(len(batch)), list(found)))

    def batches() -> Iterator[CellBatch]:
        held = None
        for batch in filter(len, map(CellBatch.without_empty_rows, source.batches())):
            if held is None:
                batch = leave_out(batch, {0: "a row of units"} if _starts_with_units(batch) else {})
            else:
                yield held
            held = batch
        if held is not None:
            yield leave_out(held, _footer(held))

    return replace(source, batches=batches)


def _starts_with_units(batch: CellBatch) -> bool:
    """Whether the first row has only words, all of them above numbers."""
    first = {place: cell.strip() for place, cell in enumerate(batch.row(0)) if cell.strip()}
    words = {place: cell for place, cell in first.items() if cell not in DASHES}
    if len(batch) < 2 or batch.faulty()[0] or (words and len(first) < 2):
        return False
    return all(
        not is_number(cell)
        and word_value(cell) is None
        and any(map(is_number, batch.cells[place][1:20].to_pylist()))
        for place, cell in words.items()
    )


def _footer(batch: CellBatch) -> dict[int, str]:
    found = {}
    for place in range(len(batch) - 1, max(0, len(batch) - 1 - _MOST_FOOTER_ROWS), -1):
        row = batch.row(place)
        if _is_total(batch, place):
            found[place] = "a row of totals"
        elif len(row) > 2 and filled(row) == 1 and len(row[0].split()) > 1:
            found[place] = "a footnote"
        else:
            break
    return found


def _is_total(batch: CellBatch, place: int) -> bool:
    """Whether a row's only word is one such as Total, which no other row has there."""
    row, line = batch.row(place), batch.lines[place]
    words = [
        column
        for column, cell in enumerate(row)
        if cell.strip() and not is_number(cell) and line not in batch.unusable.get(column, ())
    ]
    if len(words) != 1 or fold(row[words[0]]).rstrip(":") not in _TOTALS:
        return False
    return bool(pc.sum(pc.equal(batch.cells[words[0]], row[words[0]])).as_py() == 1)
