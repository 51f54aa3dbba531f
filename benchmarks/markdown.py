"""Write measurements as Markdown tables."""

import pandas as pd

_FORMATS = {"objective": ",.1f", "error": ".2f", "gap": ".2%"}
_HEADINGS = {"error": "held-out error (%)"}


def cell_text(column: str, value: object) -> str:
    """Return a value as it is shown: a gap as nothing, and most numbers to three digits."""
    if not isinstance(value, int | float) or isinstance(value, bool):
        return "" if value is None else str(value)
    if pd.isna(value):
        return ""
    usual = ".3g" if abs(value) < 999 else ",.0f"
    return format(value, _FORMATS.get(column, usual))


def size(n_rows: float, n_columns: float) -> str:
    """Return a table's size as one word, or nothing if it is not known."""
    return "" if pd.isna(n_rows) else f"{n_rows:,.0f}\N{MULTIPLICATION SIGN}{n_columns:,.0f}"


def table(frame: pd.DataFrame) -> str:
    """Return a Markdown table, without the columns that are wholly empty."""
    frame = frame.dropna(axis="columns", how="all")
    shown = pd.DataFrame(
        {column: [cell_text(column, value) for value in frame[column].tolist()] for column in frame}
    )
    headings = [_HEADINGS.get(column, column.replace("_", " ")) for column in frame]
    return shown.to_markdown(index=False, headers=headings, disable_numparse=True)
