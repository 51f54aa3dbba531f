"""Compiled loops work whatever the state of numba's cache, and Ctrl-C stays Ctrl-C."""

import importlib.util
import signal
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numba.core.caching import IndexDataCacheFile

import kdml

SOURCE = """
import numpy as np
from kdml._core.compiling import compiled

@compiled(fastmath=True)
def inner(x):
    return x + 1

@compiled
def count_up(counter, n):
    counter[0] = inner(counter[0])
    total = 0.0
    for k in range(n):
        total += np.sin(total + k)
    return np.array([total]), counter
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Return a function that imports the module above afresh, with its cache in `tmp_path`."""
    monkeypatch.setattr("numba.core.config.CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "loops.py").write_text(SOURCE)

    def load():
        spec = importlib.util.spec_from_file_location("loops", tmp_path / "loops.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "loops", module)
        spec.loader.exec_module(module)
        return module

    return load


def refuse(error):
    def raise_it(*args, **kwargs):
        raise error

    return raise_it


def test_no_folder_can_be_written(load, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse(PermissionError()))
    assert load().count_up(np.zeros(1), 1)[1] == 1
    assert not list(tmp_path.rglob("*.nbi"))


def test_the_disk_is_full(load, monkeypatch):
    monkeypatch.setattr(IndexDataCacheFile, "save", refuse(OSError(28, "No space left on device")))
    assert load().count_up(np.zeros(1), 1)[1] == 1


def test_the_cache_is_written_and_a_damaged_one_is_ignored(load, tmp_path):
    load().count_up(np.zeros(1), 1)
    (index,) = tmp_path.rglob("*count_up*.nbi")
    index.write_bytes(b"")
    assert load().count_up(np.zeros(1), 1)[1] == 1


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer's signal")
@pytest.mark.parametrize("while_compiling", [True, False])
def test_ctrl_c_is_a_keyboard_interrupt(load, while_compiling):
    count_up = load().count_up
    if not while_compiling:
        count_up(np.zeros(1), 1)
    handler = signal.signal(signal.SIGPROF, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_PROF, 0.02)
            count_up(np.zeros(1), 10**7)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
    assert count_up(np.zeros(1), 1)[1] == 1


def test_threads_may_race_to_the_first_call(load):
    count_up = load().count_up
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(count_up, np.zeros((4, 1)), [1] * 4))
    assert [counter[0] for _, counter in answers] == [1] * 4


def test_no_module_uses_the_cache_by_itself():
    sources = Path(kdml.__file__).parent.rglob("*.py")
    users = [path.name for path in sources if "cache=True" in path.read_text(encoding="utf-8")]
    assert users == ["compiling.py"]
