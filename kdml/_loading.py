"""`load`: from a model file to the estimator that wrote it."""

import os
from typing import Any

from kdml._cases import loading as case_models
from kdml._core.archive import Arrays, Header, read_archive


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file that any estimator's `save` wrote. Nothing in the file is run as code.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator
        Fitted, and of the class that was saved. ``file_info_`` gives the file's ``format`` and the
        version of ``kdml`` that wrote it. A case model's ``metadata_`` is as it was saved.

    Raises
    ------
    ValueError
        If the file is not a model file, is cut short or damaged, or has a newer format.
    """
    return read_archive(path, _restore)


def _restore(header: Header, arrays: Arrays) -> Any:
    if "model" in header:
        from kdml._learners import loading as papers  # only now, as the solvers are slow to import

        estimator = papers.restore(header, arrays)
    else:
        estimator = case_models.restore(header, arrays)
    estimator.file_info_ = {"format": header["format"], "kdml": header["kdml"]}
    return estimator
