"""Rows that are not cases: comments, further header rows and totals.

Such a row is left out, with a note, only where the table proves it. A row that is merely suspect
stays, and a warning names it.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from kdml._io.columns import is_usual_gap
from kdml._io.grid import HEAD, Cell, Rows, count_filled
from kdml._io.notes import Notes
from kdml._io.numbers import read_number
from kdml._table.dates import read_date
from kdml._table.spelling import fold
from kdml._table.wording import list_rows

_RULE = re.compile(r":?[-=]{3,}:?|-")
_TOTAL_WORD = re.compile(
    r"\b((sub|grand)?totaa?l[esi]?|sum(me|m?a)?|(zwischen|end)summe|(ins)?gesamt\w*)\b"
)
_MEAN_WORD = re.compile(r"\s*(average|mean|median)\b")
_NO_DIGITS = str.maketrans("", "", "0123456789.")
_SAMPLE = 1000  # rows, evenly spread, that show a column's pattern
_EDGE = 3  # further headers and footers lie this near the top or the bottom
_ROUNDING = 1e-3  # how far a total may be from the sum of rounded cells, as a share
_LONGEST_SUMMED = 10_000  # rows; a longer table is added up only if a row says "total"
_SUMMED_COLUMNS = 6  # of a row that does not say so; one sum among many columns may be chance


def drop_asides(body: Rows, header: list[Cell], notes: Notes) -> Rows:
    """Return the rows that are cases."""

    def drop(found: list[int], reason: str) -> None:
        if found:
            notes.add(
                f"Skipped {list_rows(found)}: {reason}.", "{skip_rows} keeps them.", skip_rows=0
            )
        for n in found:
            del body[n]

    body = dict(body)
    drop([n for n, row in body.items() if _is_comment(row, header)], "a comment or a rule")
    drop([n for n, row in body.items() if row == header and len(row) > 1], "the header again")
    further_headers, misfits = _find_misfits(body)
    drop(further_headers, "a further header")
    totals, doubtful_totals = _find_totals(body)
    drop(totals, "totals")
    doubtful = sorted({*misfits, *doubtful_totals} & body.keys())
    if doubtful:
        finding = f"Kept {list_rows(doubtful)}, which may be a header, a total or a footnote."
        notes.warn(finding, "If so, give {skip_rows}.", skip_rows=doubtful)
    return body


def _is_comment(row: list[Cell], header: list[Cell]) -> bool:
    if all(_RULE.fullmatch(str(cell)) for cell in row if cell != ""):
        return count_filled(row) > 1 or "-" not in row  # a lone dash is a gap
    return count_filled(row) == 1 < count_filled(header) and str(row[0]).startswith(
        ("# ", "% ", "```")
    )


def _find_misfits(body: Rows) -> tuple[list[int], list[int]]:
    """Return the rows at the top that are surely headers, and other misfits at either end.

    A misfit breaks the pattern of more columns than it follows.
    """
    numbers = list(body)
    if len(numbers) <= 2 * _EDGE:
        return [], []
    top = numbers[:_EDGE]
    step = math.ceil(len(numbers) / _SAMPLE)
    inner = [body[n] for n in numbers[_EDGE:-1:step]]
    patterns = [_Pattern([row[c] for row in inner if c < len(row)]) for c in range(len(inner[0]))]
    headers: list[int] = []
    misfits: list[int] = []
    for position, n in enumerate([*top, numbers[-1]]):
        cells = [(p, cell) for p, cell in zip(patterns, body[n], strict=False) if p.judges(cell)]
        breaks = [(pattern, cell) for pattern, cell in cells if not pattern.allows(cell)]
        if len(breaks) <= len(cells) / 2:
            continue
        # Two rare levels may be chance. Words over measures, or one word twice, are not.
        has_word_for_measure = any(pattern.of_measures for pattern, _ in breaks)
        repeats_a_word = len({cell for _, cell in breaks}) < len(breaks)
        is_sure = len(breaks) == len(cells) > 1 and (has_word_for_measure or repeats_a_word)
        follows_header = n in top and position == len(headers)
        (headers if is_sure and follows_header else misfits).append(n)
    return headers, misfits


class _Pattern:
    """What the cells of a column have in common: they are measures, or a few levels recur."""

    def __init__(self, cells: list[Cell]) -> None:
        distinct = Counter(cells)
        distinct.pop("", None)
        sample = [cell for cell in islice(distinct, HEAD) if not is_usual_gap(cell)]
        self.of_measures = bool(sample) and all(map(_is_measure, sample))
        # One level alone is a tick box, which a survey's second header row repeats.
        recur = 1 < len(distinct) <= distinct.total() / 4
        self._levels = set(map(fold, distinct)) if recur and not self.of_measures else set()

    def judges(self, cell: Cell) -> bool:
        """Tell whether there is a pattern, and a value to hold against it."""
        return (self.of_measures or bool(self._levels)) and cell != "" and not is_usual_gap(cell)

    def allows(self, cell: Cell) -> bool:
        """Tell whether a cell follows the pattern."""
        return _is_measure(cell) if self.of_measures else fold(cell) in self._levels


def _is_measure(cell: Cell) -> bool:
    return not isinstance(cell, str) or bool(read_number(cell).by_mark or read_date(cell))


def _find_totals(body: Rows) -> tuple[list[int], list[int]]:
    """Return the rows that are totals, and those that may be.

    A total has the sum of a column, and a second sign: a word such as "total", or at the bottom a
    blank in a column that is otherwise full.
    """
    numbers = list(body)
    if len(numbers) < 3:
        return [], []
    texts = {n: _words(row) for n, row in body.items()}
    labelled = [n for n in numbers if _TOTAL_WORD.search(texts[n])]
    totals = _prove_totals(body, labelled)
    if len(totals) < len(labelled) / 2:  # the word is a value, and a sum among so many is chance
        totals = []

    # In the middle, or in many rows, such a word is a value, as the name of an oil company is.
    at_an_end = {numbers[0], *numbers[-_EDGE:]}
    doubtful: list[int] = []
    means = [n for n in numbers if _MEAN_WORD.match(texts[n])]
    for worded in (labelled, means):
        unproven = set(worded) - set(totals)
        if unproven <= at_an_end:
            doubtful += unproven

    last = numbers[-1]
    above = [body[n] for n in sorted(body.keys() - {*totals, last})]
    if last in totals or len(above) > _LONGEST_SUMMED:
        return totals, doubtful
    are_sums = list(islice(_are_sums(body[last], above, least_terms=3), _SUMMED_COLUMNS))
    if are_sums and sum(are_sums) >= len(are_sums) / 2:
        blanks = [c for c, cell in enumerate(body[last]) if cell == ""]
        has_lone_blank = any(all(row[c : c + 1] != [""] for row in above) for c in blanks)
        (totals if has_lone_blank else doubtful).append(last)
    return totals, doubtful


def _words(row: list[Cell]) -> str:
    """Return a row's text in lower case, without its digits, which would only slow a search."""
    return "\t".join(cell for cell in row if isinstance(cell, str)).lower().translate(_NO_DIGITS)


def _prove_totals(body: Rows, labelled: list[int]) -> list[int]:
    """Return the `labelled` rows that add up the cases since the last such row, or all cases."""
    totals = []
    group: list[list[Cell]] = []
    is_labelled = set(labelled)
    cases = sorted(body.keys() - is_labelled)
    all_cases = [body[n] for n in cases]
    for n, row in body.items():
        if n not in is_labelled:
            group.append(row)
            continue
        is_outside = bool(cases) and not cases[0] < n < cases[-1]
        is_subtotal = any(_are_sums(row, group, least_terms=1))
        if is_subtotal or (is_outside and any(_are_sums(row, all_cases, least_terms=2))):
            totals.append(n)
        group = []
    return totals


def _are_sums(total_row: list[Cell], rows: list[list[Cell]], least_terms: int) -> Iterator[bool]:
    """Yield, for each number in a row but zeros, whether it is the sum of so many in its column."""
    for c, cell in enumerate(total_row):
        totals = read_number(cell).by_mark
        if not any(totals.values()):
            continue
        counts = Counter(row[c] for row in rows if c < len(row))
        column = [(read_number(cell).by_mark, count) for cell, count in counts.items()]
        is_sum = False
        for mark, total in totals.items():
            terms = [(by_mark[mark], count) for by_mark, count in column if by_mark.get(mark)]
            is_close = math.isclose(sum(x * count for x, count in terms), total, rel_tol=_ROUNDING)
            is_sum |= is_close and sum(count for _, count in terms) >= least_terms
        yield is_sum
