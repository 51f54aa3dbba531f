"""Threads work with any BLAS, in a forked child, and after the main thread has ended."""

import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from kdml._core import threads

ROWS = """
import os, signal, threading, numpy as np, kdml
y = np.arange(60) % 2
X = np.random.RandomState(0).randn(60, 20) + 2 * y[:, None]
"""
AFTER_THE_MAIN_THREAD = """
def fit():
    threading.main_thread().join()
    from kdml._core.threads import threads
    with threads(work=np.inf) as thread_map:
        assert list(thread_map(abs, [-1, -2])) == [1, 2]
    print(kdml.LMNN().fit(X[:, :3], y).converged_)

threading.Thread(target=fit).start()
"""
IN_A_CHILD = """
from threadpoolctl import threadpool_info
from kdml._core.threads import lock_of, one_blas_thread

def work():
    kdml.evaluate(X, y, cv=2)
    kdml.MultiMetricLMNN(tol=0.5).fit(X.reshape(600, 2), y.repeat(10))

def hold():
    with lock_of(work), one_blas_thread:
        is_holding.set()
        threading.Event().wait()

work()
is_holding = threading.Event()
before = threadpool_info()
threading.Thread(target=hold, daemon=True).start()
is_holding.wait()
if not os.fork():
    signal.alarm(120)
    with lock_of(work):
        work()
    print(threadpool_info() == before, flush=True)
    os._exit(0)
os.wait()
"""


def printed(code):
    two_threads = os.environ | {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    command = [sys.executable, "-c", ROWS + code]
    return subprocess.check_output(command, env=two_threads, text=True).strip()


def test_a_fit_works_in_a_thread_that_outlives_the_main_one():
    assert printed(AFTER_THE_MAIN_THREAD) == "True"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_inherits_no_openmp_team_lock_or_limit():
    assert printed(IN_A_CHILD) == "True"


class Blas:
    """Stands for threadpoolctl's controller of one library, which keeps its limit in `place`."""

    def __init__(self, place):
        self.place = place
        self.lib_controllers = [self]

    @property
    def num_threads(self):
        return getattr(self.place, "limit", 4)

    def limit(self, limits):
        found = self.num_threads
        self.place.limit = limits
        return SimpleNamespace(restore_original_limits=lambda: self.limit(found))


@pytest.mark.parametrize("place", [SimpleNamespace, threading.local], ids=["OpenBLAS", "MKL"])
def test_callers_that_overlap_are_all_limited_and_all_restored(place, monkeypatch):
    def second_caller():
        with threads.one_blas_thread:
            has_entered.set()
            first_has_left.wait()
            seen.append(blas.num_threads)
        seen.append(blas.num_threads)

    blas = Blas(place())
    monkeypatch.setattr(threads, "_libraries", lambda _: blas)
    has_entered = threading.Event()
    first_has_left = threading.Event()
    second = threading.Thread(target=second_caller)
    seen = []
    with threads.threads(work=1e99) as thread_map:
        assert set(thread_map(lambda _: blas.num_threads, range(8))) == {1}
        second.start()
        has_entered.wait()
    first_has_left.set()
    second.join()
    assert (seen, blas.num_threads) == ([1, 4], 4)


@pytest.mark.parametrize(("setting", "expected"), [("", 6), ("3", 3), ("0", 6)])
def test_with_apples_accelerate_the_cores_are_used(setting, expected, monkeypatch):
    unknown_blas = threads.ThreadpoolController().select(user_api="none")
    monkeypatch.setattr(threads, "_libraries", lambda _: unknown_blas)
    monkeypatch.setattr(os, "cpu_count", lambda: 6)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", setting)
    with threads.one_blas_thread as n_threads:
        assert n_threads == expected
