"""Tell from their contents whether two tables are copies, whatever their names (chapter 10)."""

from collections import Counter
from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd

_FEW = 3  # a row with no more numbers than this could match another by chance


def _rows(X: pd.DataFrame) -> Counter:
    """Return each row's numbers in rising order, which no order of the columns changes."""
    numbers = X.apply(lambda column: pd.to_numeric(column.astype(object), errors="coerce"))
    ordered = np.sort(numbers.to_numpy(float).round(2), axis=1)
    rows = (tuple(row[~np.isnan(row)].tolist()) for row in ordered)
    return Counter(row for row in rows if len(row) > _FEW)


def _columns(X: pd.DataFrame) -> Counter:
    """Return how often each column's values occur, which no unit or recoding changes."""
    counts = (tuple(sorted(column.value_counts())) for _, column in X.items())
    return Counter(count for count in counts if max(count, default=0) > 1)


def overlaps(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Return, for each pair of tables, the % of the smaller one's rows and columns that match.

    Rows find a sample of a table, and columns find a table that was rescaled or recoded.
    """
    rows = {name: _rows(X) for name, X in tables.items()}
    columns = {name: _columns(X) for name, X in tables.items()}
    shares = {}
    for a, b in combinations(tables, 2):
        smaller = np.minimum(tables[a].shape, tables[b].shape)
        shared = [(rows[a] & rows[b]).total(), (columns[a] & columns[b]).total()]
        shares[a, b] = 100 * np.array(shared) / smaller
    return pd.DataFrame(shares, index=["rows", "columns"]).T
