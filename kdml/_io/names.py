"""Find columns by the names that a user typed, or that a model learned."""

from collections.abc import Iterable

from kdml._io.notes import Notes
from kdml._io.numbers import mostly_numbers
from kdml._table.spelling import fold_name
from kdml._table.wording import list_values, quote, suggest_column
from kdml.exceptions import ReadError


def count_names(row: Iterable[object], wanted: list[str]) -> int:
    """Count the wanted column names in a row."""
    return len(set(map(fold_name, row)) & set(map(fold_name, wanted)))


def find_column(name: str, columns: list[str]) -> str | None:
    """Return the column with this name, in this spelling or else in another."""
    if name in columns:
        return name
    found = [column for column in columns if fold_name(column) == fold_name(name)]
    if len(found) > 1:
        raise ReadError(f"{quote(name)} could be any of {list_values(found)}.")
    return found[0] if found else None


def require_column(name: str, columns: list[str]) -> str:
    """Return the column with this name, or refuse."""
    found = find_column(name, columns)
    if found is None:
        raise _no_column([name], columns)
    return found


def require_columns(given: Iterable[str], columns: list[str]) -> list[str]:
    """Return the columns that a flag lists. "a,b" is two names, unless it is a column's."""
    found = []
    for item in given:
        names = [item] if find_column(item, columns) else item.split(",")
        found += [require_column(name, columns) for name in names]
    return found


def match_columns(
    wanted: list[str], columns: list[str], by_position: bool, notes: Notes
) -> list[str]:
    """Return the file's column for each of a model's. If allowed, fall back on their positions."""
    # A column with the exact name of one of the model's is no stand-in for another.
    spare = [column for column in columns if column not in wanted]
    found = {name: name if name in columns else find_column(name, spare) for name in wanted}
    absent = [name for name in wanted if found[name] is None]
    if absent and by_position and len(columns) == len(wanted):
        notes.warn(f"Columns are matched by position, as {list_values(wanted, 8)}.")
        return columns
    matched = [column for column in found.values() if column]
    if absent:
        raise _no_column(absent, [column for column in columns if column not in matched])
    if len(set(matched)) < len(matched):
        twice = max(matched, key=matched.count)
        raise ReadError(f"{quote(twice)} could be more than one of the model's columns.")
    return matched


def _no_column(names: list[str], columns: list[str]) -> ReadError:
    """Return the error for columns that are not there, with the likeliest cause."""
    finding = f"There is no column {list_values(names, 8)}."
    suggestion = suggest_column(names[0], columns)
    hint = suggestion or (f"Other columns: {list_values(columns, 8)}." if columns else "")
    are_numbered = columns == [str(c + 1) for c in range(len(columns))]
    if columns and (are_numbered or len(columns) <= 2):
        advice = "Check the separator. If spaces set the columns apart, give {sep}."
        return ReadError(f"{finding} {hint}", advice, sep=" ")
    if mostly_numbers(columns) and not suggestion:
        advice = "If the file has no header, give {header_row}: the columns are then 1, 2, ..."
        return ReadError(finding, advice, header_row=0)
    return ReadError(f"{finding} {hint}".strip())
