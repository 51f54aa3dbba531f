"""Threads that never change an answer.

Work is cut into pieces by its size alone, each piece runs on one BLAS thread, and the results
are combined in order. So one thread and many give the same bits.
"""

import math
import os
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

Map = Callable[[Callable[..., Any], Iterable[Any]], Iterable[Any]]
Lock = AbstractContextManager[bool]

# Below this many multiplications, handing work to a thread costs more than it saves.
_WORTH_THREADS = 5e8
_WORKER_NAME = "kdml-worker"
# What sets the number of threads where threadpoolctl cannot ask BLAS: with Apple's Accelerate.
_THREAD_VARIABLES = ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS")


@cache
def _libraries(user_api: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=user_api)


def _blas_threads() -> int:
    """Return how many threads BLAS may use, for a call from this thread."""
    counts = [library.num_threads for library in _libraries("blas").lib_controllers]
    if counts:
        return min(counts)
    settings = (os.environ.get(name, "") for name in _THREAD_VARIABLES)
    counts = [int(text) for text in settings if text.isdecimal() and int(text) > 0]
    return counts[0] if counts else os.cpu_count() or 1


def _in_forked_child(action: Callable[[], None]) -> None:
    if hasattr(os, "register_at_fork"):  # Windows has no fork
        os.register_at_fork(after_in_child=action)


# A forked child has only the thread that forked. It would wait for ever for another's lock.
_locks: WeakKeyDictionary[object, Lock] = WeakKeyDictionary()
_in_forked_child(_locks.clear)


def lock_of(owner: object) -> Lock:
    """Return an object's re-entrant lock, which no pickle, copy or forked child inherits."""
    return _locks.setdefault(owner, threading.RLock())


class _SharedLimit:
    """Hold BLAS to one thread for as long as any caller is inside.

    OpenBLAS usually has one limit for the whole process. If each caller restored what it had
    found, two that overlap would leave it on one thread for good. So the last to leave restores
    what the first found. MKL, and OpenBLAS on OpenMP, have a limit for each calling thread. That
    shows when a second caller finds no limit, and then each restores its own.

    Entering gives the number of threads that BLAS had before.
    """

    def __init__(self) -> None:
        self._depths: Counter[int] = Counter()  # how often each thread has entered
        self._own_limits: dict[int, Any] = {}
        self._first_limit: Any = None
        self._is_for_each_thread = False
        self._n_threads = 1
        _in_forked_child(self._forget_other_threads)

    def __enter__(self) -> int:
        caller = threading.get_ident()
        with lock_of(self):
            if caller not in self._own_limits:
                self._limit(caller)
            self._depths[caller] += 1
            return self._n_threads

    def __exit__(self, *exception: object) -> None:
        caller = threading.get_ident()
        with lock_of(self):
            self._depths[caller] -= 1
            if not self._depths[caller]:
                self._lift(caller)

    def _limit(self, caller: int) -> None:
        found = _blas_threads()
        limit = _libraries("blas").limit(limits=1)
        if self._own_limits:
            self._is_for_each_thread |= found > 1
        else:
            self._first_limit = limit
            self._is_for_each_thread = False
            self._n_threads = found
        self._own_limits[caller] = limit

    def _lift(self, caller: int) -> None:
        del self._depths[caller]
        own_limit = self._own_limits.pop(caller)
        if self._is_for_each_thread:
            own_limit.restore_original_limits()
        elif not self._own_limits:
            self._first_limit.restore_original_limits()

    def _forget_other_threads(self) -> None:
        for caller in self._own_limits.keys() - {threading.get_ident()}:
            self._lift(caller)


one_blas_thread = _SharedLimit()


@contextmanager
def one_library_thread() -> Iterator[None]:
    """Hold both BLAS and OpenMP to one thread, around a call into scikit-learn.

    With more, GNU's OpenMP hangs in a child that is forked after its parent has used it.
    """
    with one_blas_thread, _libraries("openmp").limit(limits=1):
        yield


@contextmanager
def threads(work: float) -> Iterator[Map]:
    """Yield an ordered ``map`` over as many threads as BLAS is allowed.

    `work` is about the number of multiplications. Little work stays on the calling thread, and so
    does work that is already one piece of a larger job.
    """
    in_worker = threading.current_thread().name.startswith(_WORKER_NAME)
    with one_blas_thread as n_threads:
        if n_threads == 1 or work < _WORTH_THREADS or in_worker:
            yield map
            return
        limit_own_blas = partial(_libraries("blas").limit, limits=1)
        pool = ThreadPoolExecutor(n_threads, _WORKER_NAME, initializer=limit_own_blas)
        try:
            yield partial(_map, pool)
        finally:
            pool.shutdown(cancel_futures=True)  # Ctrl-C waits for one piece, not for all


def _map(pool: ThreadPoolExecutor, function: Callable[..., Any], items: Iterable[Any]) -> Any:
    futures = deque(submit(pool, partial(function, item)) for item in items)
    return (futures.popleft().result() for _ in range(len(futures)))  # frees each result in turn


def submit(pool: ThreadPoolExecutor, job: Callable[[], Any]) -> Future[Any]:
    """Hand a job to a pool. Once the main thread has ended no pool takes one, so do it here."""
    try:
        return pool.submit(job)
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
    done: Future[Any] = Future()
    done.set_result(job())
    return done


def pieces(start: int, stop: int, size: int) -> list[slice]:
    """Cut ``range(start, stop)`` into nearly equal slices of at most `size`."""
    length = stop - start
    if length <= 0:
        return []
    n_pieces = math.ceil(length / size)
    cuts = [start + length * i // n_pieces for i in range(n_pieces + 1)]
    return [slice(first, last) for first, last in pairwise(cuts)]
