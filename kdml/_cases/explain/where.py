"""Filters such as ``year >= 2009 and region in ['north', 'east']``.

Python's parser turns the text into a tree, and this module walks the few kinds of node that a
filter may hold. Nothing is evaluated by Python or pandas, so a filter cannot run code.
"""

import ast
import operator
import re
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kdml._cases.model.casebook import Casebook
from kdml._table import UNSEEN, Column, Schema, silence_table_warnings, to_json_value, warn
from kdml._table.wording import quote
from kdml.exceptions import TableWarning

_MAX_LENGTH = 10_000
_KEYWORDS = ("and", "or", "not", "in", "is", "True", "False", "None")
_SPELLINGS = {"&": "and", "|": "or", "~": "not", "=": "=="}  # as pandas and SQL write them
_TOKEN = re.compile(
    r"""
    (?P<text> '[^']*' | "[^"]*" )
    | (?P<date> (?<![\w.]) \d{4}-\d\d?-\d\d? (?: [T ] \d\d:\d\d (?: :\d\d )? )? (?![\w.]) )
    | (?P<other_date> (?<![\w.]) \d\d? (?P<mark>[-./]) \d\d? (?P=mark) \d{4} (?![\w.]) )
    | `(?P<quoted_name> [^`]* )`
    | (?P<name> (?<![\w.]) [^\W\d] \w* )
    | (?P<spelling> [&|~] | (?<![<>=!]) = (?!=) )
    """,
    re.VERBOSE,
)
_ORDERINGS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
_ARITHMETIC = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide}
_GRAMMAR = (
    "A filter compares columns with values (==, !=, <, <=, >, >=, in [...]), joined by and, or and "
    "not. Put text and dates in quotes, and a name with spaces in `back ticks`."
)
_DATE_FORM = "Write a date as '2008-12-31'."


class _Cells(NamedTuple):
    """A column, or the result of arithmetic on columns."""

    column: Column
    values: np.ndarray  # (n_cases,) encoded


def matching_cases(where: str, schema: Schema, casebook: Casebook) -> np.ndarray:
    """Return a mask (n_cases,) of the cases that pass a filter."""
    if not isinstance(where, str):
        raise TypeError(
            f"where should be text, such as 'year >= 2009'; got {type(where).__name__}."
        )
    if len(where) > _MAX_LENGTH:
        raise ValueError(f"where takes up to {_MAX_LENGTH:,} characters; got {len(where):,}.")
    try:
        return _Filter(schema, casebook).run(where)
    except (SyntaxError, RecursionError, MemoryError, OverflowError):
        raise ValueError(f"Cannot read where={quote(where)}. {_GRAMMAR}") from None


def refuse_left_out(column: Column) -> None:
    """Refuse to filter by, or to show, a column whose cells the model did not keep."""
    if column.left_out:
        raise ValueError(
            f"Column {column.name!r} was left out of the model, so the cases have no values in it. "
            "To see an ID, fit with it as the rows' labels."
        )


class _Filter:
    """One reading of a filter over the cases. A node that it does not know is a SyntaxError."""

    def __init__(self, schema: Schema, casebook: Casebook) -> None:
        self.schema = schema
        self.casebook = casebook
        self.names: dict[str, str] = {}  # what stands in the tree -> the user's name

    def run(self, where: str) -> np.ndarray:
        """Return a mask (n_cases,) of the cases that pass."""
        source = " ".join(_TOKEN.sub(self._rewrite, where).split())
        if "#" in re.sub(r"'[^']*'|\"[^\"]*\"|`[^`]*`", "", where):
            raise SyntaxError  # Python would drop the rest as a comment
        return self._condition(ast.parse(source, mode="eval").body)

    def _rewrite(self, token: re.Match[str]) -> str:
        """Return a token as Python's parser needs it. A column may have any name, even `class`."""
        if token["spelling"]:
            return f" {_SPELLINGS[token[0]]} "
        if token["other_date"]:
            raise ValueError(f"where cannot read the date {token[0]}. {_DATE_FORM}")
        if token["text"] or token["date"]:  # a bare date would be read as a subtraction
            text = token["date"] or token[0][1:-1]
            return ascii(text).replace(" ", r"\x20")  # or `run` would squeeze its spaces
        if token["name"] in _KEYWORDS:
            return token[0]
        stand_in = f"column{len(self.names)}"
        self.names[stand_in] = token["name"] or token["quoted_name"]
        return f" {stand_in} "

    def _condition(self, node: ast.expr) -> np.ndarray:
        """Return the mask (n_cases,) of a node that is true or false for each case."""
        match node:
            case ast.BoolOp(op=joint, values=parts):
                join = np.logical_and if isinstance(joint, ast.And) else np.logical_or
                return reduce(join, map(self._condition, parts))
            case ast.UnaryOp(op=ast.Not(), operand=part):
                return ~self._condition(part)
            case ast.Compare(left=first, ops=relations, comparators=rest):
                sides = [self._operand(side) for side in (first, *rest)]
                return reduce(np.logical_and, map(_compare, sides, relations, sides[1:]))
            case ast.Name():  # a column of booleans
                return _equal(self._operand(node), True)
        raise SyntaxError

    def _operand(self, node: ast.expr) -> Any:
        """Return one side of a comparison: `_Cells`, a value, or a list."""
        match node:
            case ast.Name(id=stand_in) if stand_in in self.names:
                return self._column(self.names[stand_in])
            case ast.Constant(value=str() | int() | float() | None as value):
                return value
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as value)):
                return -value
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self._operand(item) for item in items]
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _ARITHMETIC:
                terms = [self._operand(side) for side in (left, right)]
                with np.errstate(all="ignore"):
                    values = _ARITHMETIC[type(sign)](*map(_numbers, terms))
                names = [term.column.name for term in terms if isinstance(term, _Cells)]
                column = Column([*names, "where"][0], _kind_of_result(sign, *map(_is_date, terms)))
                return _Cells(column, values + np.zeros(len(self.casebook)))
        raise SyntaxError

    def _column(self, name: str) -> _Cells:
        names = [str(each) for each in self.schema.names]
        if name == "outcome" and name not in names:
            classes = self.casebook.classes
            column = Column(name, "number")
            if classes is not None:
                column = Column(name, "category", [to_json_value(label) for label in classes])
            return _Cells(column, self.casebook.outcomes.astype(float))
        try:
            d = names.index(name) if name in names else self.schema.position(name)
        except ValueError as error:
            raise ValueError(f"{error} A filter calls the target 'outcome'.") from None
        refuse_left_out(self.schema.columns[d])
        return _Cells(self.schema.columns[d], self.casebook.table[:, d])


def _is_date(side: Any) -> bool:
    return isinstance(side, _Cells) and side.column.kind == "date"


def _kind_of_result(sign: ast.operator, left_is_date: bool, right_is_date: bool) -> str:
    """Return the kind that arithmetic gives. Dates move by days, and differ by days."""
    match sign, left_is_date, right_is_date:
        case (_, False, False) | (ast.Sub(), True, True):
            return "number"
        case (ast.Add() | ast.Sub(), True, False) | (ast.Add(), False, True):
            return "date"
    raise ValueError("where can only add days to a date, or subtract days or a date from it.")


def _compare(left: Any, relation: ast.cmpop, right: Any) -> np.ndarray:
    """Return a mask (n_cases,). Each side is `_Cells`, a value or a list, and one is `_Cells`."""
    if not isinstance(left, _Cells) and not isinstance(right, _Cells):
        raise SyntaxError
    if isinstance(relation, ast.In | ast.NotIn):
        if not isinstance(right, list):
            raise SyntaxError
        nothing = np.zeros(len(left.values), bool)
        found = reduce(np.logical_or, (_equal(left, item) for item in right), nothing)
        return found if isinstance(relation, ast.In) else ~found
    if isinstance(relation, ast.Eq | ast.Is):
        return _equal(left, right)
    if isinstance(relation, ast.NotEq | ast.IsNot):
        return ~_equal(left, right)
    return _in_order(left, _ORDERINGS[type(relation)], right)


def _equal(left: Any, right: Any) -> np.ndarray:
    if not isinstance(left, _Cells):
        return _equal(right, left)
    if right is None:
        return left.column.decode(left.values).isna().to_numpy()
    if isinstance(right, _Cells) and not (left.column.levels and right.column.levels):
        return _in_order(left, operator.eq, right)
    if isinstance(right, _Cells):
        ours = left.column.decode(left.values).astype(object)
        theirs = right.column.decode(right.values).astype(object)
        return (ours == theirs).to_numpy()
    return left.values == _encode(left.column, right)


def _in_order(left: Any, holds: Callable[[Any, Any], np.ndarray], right: Any) -> np.ndarray:
    """Compare by size. Beside dates or ordered levels, a value is encoded as their cells are."""
    if isinstance(left, _Cells) and isinstance(right, _Cells):
        if _is_date(left) != _is_date(right):
            raise ValueError(f"where compares a date with something that is not one. {_DATE_FORM}")
        share_an_order = left.column.kind == "ordered" and left.column.levels == right.column.levels
        if share_an_order:
            return holds(left.values, right.values)
        return holds(_numbers(left), _numbers(right))
    column = (left if isinstance(left, _Cells) else right).column

    def scale(side: Any) -> Any:
        if column.kind in ("number", "category"):
            return _numbers(side)
        return side.values if isinstance(side, _Cells) else _encode(column, side)

    return holds(scale(left), scale(right))


def _encode(column: Column, value: Any) -> float:
    """Return a value of the filter as the column's cells are encoded."""
    if isinstance(value, list) or value is None:
        raise SyntaxError
    try:
        with silence_table_warnings():
            code = column.encode(pd.Series([value], dtype=object))[0]
    except ValueError:
        raise ValueError(
            f"where compares column {column.name!r} with {quote(value)}, which is no "
            f"{column.kind}. Write a number bare, and a date as '2008-12-31'."
        ) from None
    if column.levels and (code == UNSEEN or np.isnan(code)):
        finding = f"No case has {quote(value)} in column {column.name!r}."
        warn(TableWarning(finding, "Check its spelling in the filter.", column.name))
    return code


def _numbers(side: Any) -> Any:
    """Return a side as numbers. A category has them only if all its levels are numbers."""
    if not isinstance(side, _Cells):
        if isinstance(side, int | float):
            return float(side)
        raise ValueError(f"where needs a number in place of {quote(side)}.")
    if not side.column.levels:
        return side.values
    try:
        return pd.to_numeric(side.column.decode(side.values)).to_numpy(float)
    except ValueError:
        raise ValueError(
            f"Column {side.column.name!r} holds no numbers. In where, compare it with its own "
            "values, in quotes; if they have no order, use ==, != or in."
        ) from None
