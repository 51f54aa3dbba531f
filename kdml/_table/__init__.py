"""DataFrames to arrays: the one set of rules for column types, gaps and labels.

An *encoded table* is a float array of shape (n_rows, n_columns): numbers as they are, categories
as codes 0..m-1, a gap as NaN and an unseen level as -1. ``docs/tables.md`` gives the rules.
"""

from kdml._table.column import Column
from kdml._table.fitting import (
    AmountsTable,
    TrainingTable,
    check_amounts,
    check_table,
    check_training,
    query_table,
    set_schema,
)
from kdml._table.frames import as_frame
from kdml._table.schema import Schema
from kdml._table.spelling import UNSEEN, to_json_value
from kdml._table.targets import accuracy, check_order, encode_amounts, encode_labels, label_codes
from kdml._table.task import infer_task
from kdml._table.wording import list_values, silence_table_warnings, warn

__all__ = [
    "AmountsTable",
    "Column",
    "Schema",
    "TrainingTable",
    "UNSEEN",
    "accuracy",
    "as_frame",
    "check_amounts",
    "check_order",
    "check_table",
    "check_training",
    "encode_amounts",
    "encode_labels",
    "infer_task",
    "label_codes",
    "list_values",
    "query_table",
    "set_schema",
    "silence_table_warnings",
    "to_json_value",
    "warn",
]
