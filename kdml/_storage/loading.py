"""`load`: from a model file to the estimator that wrote it."""

import os
from typing import Any

import numpy as np

from kdml._storage.archive import Arrays, Header, read_archive
from kdml._storage.legacy.upgrade_file import upgrade_file
from kdml._storage.packing import estimator_from_file, read_record
from kdml._table import silence_table_warnings


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file that any estimator's `save` wrote. Nothing in the file is run as code.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator
        Fitted, and of the class that was saved. ``file_info_`` gives the file's ``format`` and the
        version of ``kdml`` that wrote it. Its ``metadata_`` is as it was saved.

    Raises
    ------
    ValueError
        If the file is not a model file, is cut short or damaged, or has a newer format.
    """
    return read_archive(path, _build)


def _build(header: Header, arrays: Arrays) -> Any:
    estimator = estimator_from_file(read_record(*upgrade_file(header, arrays)))
    if not hasattr(estimator, "casebook_"):  # a case model has checked its parts already
        _answer_one_row(estimator)
    estimator.file_info_ = {"format": header["format"], "kdml": header["kdml"]}
    return estimator


def _answer_one_row(estimator: Any) -> None:
    """Raise now, and not at the first use, if the estimator's parts do not fit together."""
    schema = estimator.schema_
    row = schema.decode(np.array([[column.low for column in schema.columns]]))
    answer = getattr(estimator, "predict", None) or estimator.transform
    with silence_table_warnings():
        answer(row)
