"""The columns of a training table, and how another table is matched to them and encoded."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from kdml._table.column import Column
from kdml._table.frames import as_frame, column_names, has_names, numpy_numbers
from kdml._table.spelling import to_json_value
from kdml._table.wording import list_values, quote, suggest_column, warn
from kdml.exceptions import TableWarning

# Up to this many rows, looking at each cell is quicker than pandas' work on each column.
_FEW_ROWS = 16


@dataclass
class Schema:
    """The columns of a training table. `named` says whether they came with names."""

    columns: list[Column]
    named: bool

    @property
    def names(self) -> list[Any]:
        """The columns' names; x0, x1, ... for an array."""
        return [column.name for column in self.columns]

    @property
    def categorical(self) -> np.ndarray:
        """A mask of the columns whose codes have no order."""
        return np.array([column.kind == "category" for column in self.columns])

    @property
    def levels(self) -> list[list[Any]]:
        """For each column, the value behind each code; empty for numbers and dates."""
        return [column.levels for column in self.columns]

    @classmethod
    def infer(cls, X: Any, categorical: Any = "auto") -> Self:
        """Describe a training table. `categorical` adds to the columns whose type says so."""
        frame = as_frame(X)
        named = has_names(frame)
        names = column_names(frame) if named else [f"x{d}" for d in range(frame.shape[1])]
        _refuse_repeats(names, names)
        declared = _categorical_mask(categorical, names)

        # Of an ordinary column of numbers there is nothing to learn but its range.
        numbers, _ = numpy_numbers(frame)
        low = np.fmin.reduce(numbers)
        high = np.fmax.reduce(numbers)
        ordinary = np.isfinite(low) & np.isfinite(high) & (low < high)
        columns = []
        for d, name in enumerate(names):
            if ordinary[d] and not declared[d]:
                columns.append(Column(name, "number", [], float(low[d]), float(high[d])))
            else:
                columns.append(Column.infer(name, frame.iloc[:, d], declared[d]))

        if all(column.low == column.high for column in columns):
            raise ValueError(
                f"Every column is constant or empty ({list_values(names)}) in these {len(frame)} "
                "sample(s), so nothing tells the rows apart."
            )
        return cls(columns, named)

    def position(self, column: Any) -> int:
        """Return the position of a column that is given by name or by position."""
        return _position(column, self.names, "The table has no column")

    def select(self, X: Any, owner: str = "the model") -> pd.DataFrame:
        """Return the training columns of `X`, in their order: by name if both sides have names."""
        frame, positions = self._locate(X, owner)
        return _take_columns(frame, positions)

    def row_as_table(self, X: Any) -> Any:
        """Return one row, as ``table.loc[label]`` gives it, as a table, and all else as it is."""
        is_row = isinstance(X, pd.Series) and self.named and X.index.isin(self.names).any()
        return X.to_frame().T if is_row else X

    def _locate(self, X: Any, owner: str) -> tuple[pd.DataFrame, list[int]]:
        """Return `X` as a frame, and the position in it of each training column."""
        X = self.row_as_table(X)
        frame = as_frame(X)
        spared = [column.name for column in self.columns if column.left_out]
        if spared and self.named and has_names(frame):
            frame = frame.copy(deep=False)
            frame[[name for name in spared if name not in column_names(frame)]] = np.nan
        if isinstance(X, pd.DataFrame) or has_names(frame):
            positions = self._locate_by_name(frame)
            if positions is not None:
                return frame, positions
        self._check_by_position(frame, owner)
        return frame, list(range(len(self.columns)))

    def _locate_by_name(self, frame: pd.DataFrame) -> list[int] | None:
        """Return the training columns' positions, or None if one side has no names."""
        names = column_names(frame)
        positions = {name: d for d, name in enumerate(names)}
        wanted = self.names
        array_labels = list(range(len(self.columns)))  # what pandas calls an array's columns
        if not self.named and set(names) == set(array_labels):
            wanted = array_labels
        absent = [name for name in wanted if name not in positions]
        if not absent:
            _refuse_repeats(names, wanted)
            return [positions[name] for name in wanted]
        if self.named and has_names(frame):
            others = [name for name in names if name not in wanted]
            hint = f" It has {list_values(others)}, which training did not." if others else ""
            raise ValueError(f"X lacks the training column(s) {list_values(absent)}.{hint}")
        return None

    def _check_by_position(self, frame: pd.DataFrame, owner: str) -> None:
        if frame.shape[1] != len(self.columns):
            raise ValueError(
                f"X has {frame.shape[1]} features, but {owner} is expecting "
                f"{len(self.columns)} features as input: {list_values(self.names)}."
            )
        if self.named == has_names(frame):
            return
        if self.named:
            mismatch = f"X does not have valid feature names, but {owner} was fitted with them."
        else:
            mismatch = f"X has feature names, but {owner} was fitted without feature names."
        warn(TableWarning(f"{mismatch} Columns are matched by position."))

    def encode(self, X: Any, owner: str = "the model") -> np.ndarray:
        """Return `X` as an encoded table. `owner` names the estimator in messages."""
        frame, positions = self._locate(X, owner)
        if len(frame) <= _FEW_ROWS:
            return self._encode_by_cell(frame, positions)
        return self.encode_selected(_take_columns(frame, positions))

    def _encode_by_cell(self, frame: pd.DataFrame, positions: list[int]) -> np.ndarray:
        """Encode a few rows. Only a column with a surprise in it is taken out of the frame."""
        try:
            rows = [frame.iloc[i].tolist() for i in range(len(frame))]
        except ValueError:  # Arrow refuses to turn a huge integer into a float beside the others
            rows = frame.to_numpy(object).tolist()
        table = np.empty((len(rows), len(self.columns)))
        for d, (column, position) in enumerate(zip(self.columns, positions, strict=True)):
            x = [column.encode_ordinary(row[position]) for row in rows]
            table[:, d] = column.encode(frame.iloc[:, position]) if None in x else x
        return table

    def encode_selected(self, frame: pd.DataFrame) -> np.ndarray:
        """Encode a frame that has just the training columns, in their order."""
        table, is_number = numpy_numbers(frame)
        low = np.fmin.reduce(table)
        high = np.fmax.reduce(table)
        for d, column in enumerate(self.columns):
            in_range = column.low <= low[d] and high[d] <= column.high
            if not (is_number[d] and column.kind == "number" and in_range):
                table[:, d] = column.encode(frame.iloc[:, d])
        return table

    def with_levels(self, X: Any) -> Self:
        """Return a schema in which the categories also have the new levels of `X`.

        Every code stays as it was. A new level of an ordered column is refused.
        """
        frame = self.select(X)
        columns = [c.with_levels(frame.iloc[:, d]) for d, c in enumerate(self.columns)]
        return replace(self, columns=columns)

    def decode(self, table: np.ndarray) -> pd.DataFrame:
        """Return an encoded table in the user's names and values."""
        return pd.DataFrame({c.name: c.decode(table[:, d]) for d, c in enumerate(self.columns)})

    def to_json(self) -> dict[str, Any]:
        """Return a value that `json.dumps` takes and `from_json` reverses."""
        return asdict(self)

    @classmethod
    def from_json(cls, state: dict[str, Any]) -> Self:
        """Rebuild a schema from `to_json`'s value."""
        return cls([Column(**column) for column in state["columns"]], state["named"])


def _take_columns(frame: pd.DataFrame, positions: list[int]) -> pd.DataFrame:
    return frame if positions == list(range(frame.shape[1])) else frame.iloc[:, positions]


def _refuse_repeats(names: list[Any], wanted: list[Any]) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1 and name in wanted]
    if repeated:
        raise ValueError(f"X has more than one column named {list_values(repeated)}. Rename them.")


def _categorical_mask(categorical: Any, names: list[Any]) -> np.ndarray:
    """Turn "auto", names, positions or a mask into a mask."""
    mask = np.zeros(len(names), dtype=bool)
    if isinstance(categorical, str) and categorical == "auto":
        return mask
    if not types.is_list_like(categorical):
        raise ValueError(
            "categorical should be 'auto', or a list of column names, of positions or of "
            f"booleans; got {categorical!r}."
        )
    chosen = list(categorical)
    if chosen and all(map(types.is_bool, chosen)):
        if len(chosen) != len(names):
            raise ValueError(f"categorical has {len(chosen)} booleans for {len(names)} columns.")
        return np.array(chosen)
    mask[[_position(item, names, "categorical lists") for item in chosen]] = True
    return mask


def _position(column: Any, names: list[Any], complaint: str) -> int:
    if to_json_value(column) in names:
        return names.index(to_json_value(column))
    if types.is_integer(column) and -len(names) <= column < len(names):
        return int(column) % len(names)
    hint = suggest_column(column, names) or f"The columns are {list_values(names)}."
    raise ValueError(f"{complaint} {quote(column)}. {hint}")
