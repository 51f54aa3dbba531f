"""Compute the cells of an experiment through joblib, and keep each as it finishes.

`kdml.study.compare` and the book's grids both run here. The work goes to whichever joblib
backend is active, so a Dask cluster needs nothing more.
"""

import json
import os
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import joblib
import numba
import pandas as pd
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from kdml._core.files import replacing
from kdml._core.threads import one_blas_thread
from kdml.study.digest import file_digest, library_digest, own_modules
from kdml.study.parcel import OtherCodeError
from kdml.study.splits import Cell

Values = dict[str, float]


class Task(NamedTuple):
    """The work for one cell.

    Its stored values are used again for as long as `key` is the same, and with no key they are not
    stored. With `own_code`, the files of the caller's modules must be the same too.
    """

    cell: Cell
    compute: Callable[[], Mapping[str, float]]
    key: str | None
    own_code: bool = False


class _Finished(NamedTuple):
    """A task's values, and a digest of each of the caller's files that was loaded by then."""

    values: Values
    sources: dict[str, str | None]


class Failure(NamedTuple):
    """An exception in a cell. It is kept as text, which any worker can send back."""

    cell: Cell
    cause: str
    traceback: str

    def __str__(self) -> str:
        cell = self.cell
        return (
            f"The method {cell.method!r} failed on the table {cell.dataset!r}, "
            f"in fold {cell.fold} of repeat {cell.repeat}: {self.cause}"
        )


class FoldError(RuntimeError):
    """Some folds failed. `folds` holds those that finished, if the caller has gathered them."""

    def __init__(self, failures: list[Failure], folds: pd.DataFrame | None = None) -> None:
        super().__init__(failures)
        self.failures = failures
        self.folds = folds
        self.add_note(failures[0].traceback)

    def __str__(self) -> str:
        first_of_each: dict[tuple[str, str], Failure] = {}
        for failure in self.failures:
            first_of_each.setdefault((failure.cell.method, failure.cell.dataset), failure)
        lines = [str(failure) for failure in first_of_each.values()]
        if self.folds is not None:
            lines.append(
                f"{len(self.failures)} fold(s) failed. The {len(self.folds)} that finished are in "
                "this error's attribute `folds`, and in the cache if you gave one."
            )
        return "\n".join(lines)


def run(
    tasks: list[Task],
    cache: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    label: str | None = None,
    environment: Callable[[], str] = library_digest,
) -> Iterator[tuple[Cell, Values | Failure]]:
    """Yield each task's cell with its values, or with its failure, in the order of finishing.

    Parameters
    ----------
    tasks : list of Task
    cache : path or None
        A folder that gets one small file for each finished task.
    n_jobs : int or None
        As in joblib.
    label : str or None
        The title of the progress bar. With None there is no bar.
    environment : function
        Returns a digest of the code. It is part of each key, and every worker's must be equal.
    """
    expected = environment()
    files = {} if cache is None else _cache_files(cache, tasks, expected)
    stored = {}
    for cell, file in files.items():
        with suppress(FileNotFoundError, ValueError, TypeError):  # a damaged fold is computed again
            values, sources = _Finished(**json.loads(file.read_bytes()))
            if all(file_digest(source) == digest for source, digest in sources.items()):
                stored[cell] = values
    yield from stored.items()

    waiting = {task.cell: task for task in tasks if task.cell not in stored}
    if not waiting:
        return
    work = partial(_work, environment=environment, expected=expected)
    parallel = joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
    outcomes = parallel(map(joblib.delayed(work), waiting.values()))
    progress = tqdm(
        outcomes, label, total=len(tasks), initial=len(stored), unit="fold", disable=label is None
    )
    for cell, outcome in progress:
        if outcome is None:
            warnings.warn(
                f"The workers cannot import the code of {cell.method!r} as this process holds it, "
                "so its folds run here. If you have edited a module, reload it. On a cluster, "
                "give each worker the same file.",
                stacklevel=3,
            )
            _, outcome = work(waiting[cell])
        assert outcome is not None  # this process always holds its own code
        if isinstance(outcome, Failure):
            yield cell, outcome
            continue
        if cell in files:
            with replacing(files[cell]) as draft:
                draft.write(json.dumps(outcome._asdict()).encode())
        yield cell, outcome.values


def evaluate(compute: Callable[[], Mapping[str, float]]) -> Values:
    """Call `compute` on one thread, so that its sums do not depend on the machine's size."""
    numba_threads = numba.get_num_threads()
    numba.set_num_threads(1)
    try:
        with (
            one_blas_thread,
            threadpool_limits(1, user_api="openmp"),
            joblib.parallel_config(backend="sequential"),
        ):
            return {name: float(value) for name, value in compute().items()}
    finally:
        numba.set_num_threads(numba_threads)


def _cache_files(
    cache: str | os.PathLike[str], tasks: list[Task], environment: str
) -> dict[Cell, Path]:
    folder = Path(cache).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    keys = {task.cell: task.key for task in tasks if task.key}
    return {cell: folder / f"{joblib.hash((environment, key))}.json" for cell, key in keys.items()}


def _work(
    task: Task, environment: Callable[[], str], expected: str
) -> tuple[Cell, _Finished | Failure | None]:
    """Run a task. The outcome is None if this worker lacks the caller's own code."""
    if environment() != expected:
        raise RuntimeError(
            "A worker has other code, data or library versions than the process that started "
            "the run. Give it the same ones, and restart it."
        )
    try:
        values = evaluate(task.compute)
    except OtherCodeError:
        return task.cell, None
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        return task.cell, Failure(task.cell, cause, traceback.format_exc())
    files = own_modules().values() if task.own_code and task.key else ()
    return task.cell, _Finished(values, {file: file_digest(file) for file in files})
