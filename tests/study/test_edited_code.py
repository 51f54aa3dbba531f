"""A study never scores, or takes from its cache, code that has since been edited."""

import importlib
import os
import sys
import warnings

import numpy as np
import pytest
from sklearn.preprocessing import FunctionTransformer

from kdml import study

# Column 0 is noise, and column 1 gives the class.
Y = np.arange(40) % 2
TABLES = {"t": (np.c_[np.random.default_rng(0).normal(size=40), Y], Y)}
HELPER = "def helper(X):\n    return X[:, [COLUMN]]\n"
CALLER = "def method(X):\n    return helper(X)\n"
CACHED = {
    "import inside": "def method(X):\n    from my_tools import helper\n    return helper(X)\n",
    "getattr": "import my_tools\ndef method(X):\n    return getattr(my_tools, 'helper')(X)\n",
    "found by a library": (
        "import pkgutil\ndef method(X):\n    return pkgutil.resolve_name('my_tools:helper')(X)\n"
    ),
    "wraps": f"import functools, numpy\n@functools.wraps(numpy.take)\n{HELPER}{CALLER}",
    "attribute": "def method(X):\n    return X[:, [method.column]]\nmethod.column = COLUMN\n",
    "decorator": (
        "import functools\nclass Keep:\n    def __init__(self, f):\n"
        "        functools.update_wrapper(self, f)\n    def __call__(self, X):\n"
        f"        return X[:, [COLUMN]]\nhelper = Keep(print)\n{CALLER}"
    ),
}
NOT_CACHED = {
    "globals": f"{HELPER}def method(X):\n    return globals()['helper'](X)\n",
    "eval": f"{HELPER}def method(X):\n    return eval('helper')(X)\n",
    "sys": f"import sys\n{HELPER}def method(X):\n    return sys.modules[__name__].helper(X)\n",
    "import_module": (
        "import importlib\ndef method(X):\n"
        "    return importlib.import_module('my_tools').helper(X)\n"
    ),
}


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Return a function that saves a method and its helper, and by default reloads them."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def write(source, column, reload=True):
        for name, text in {"my_tools": HELPER, "my_method": source}.items():
            (tmp_path / f"{name}.py").write_text(text.replace("COLUMN", str(column)))
            importlib.invalidate_caches()
            if reload:
                importlib.reload(importlib.import_module(name))

    yield write
    del sys.modules["my_tools"], sys.modules["my_method"]


def error(**options):
    mine = FunctionTransformer(sys.modules["my_method"].method)
    return study.compare({"mine": mine}, TABLES, 2, 1, progress=False, **options)["error"].mean()


@pytest.mark.parametrize("form", CACHED)
def test_the_cache_serves_unchanged_code_and_notices_an_edit(form, write, tmp_path, monkeypatch):
    write(CACHED[form], 0)
    before = error(cache=tmp_path / "cache")
    with monkeypatch.context() as patch:
        patch.setattr("sklearn.pipeline.Pipeline.fit", None)
        assert error(cache=tmp_path / "cache") == before > 25
    write(CACHED[form], 1)
    assert error(cache=tmp_path / "cache") == 0


@pytest.mark.parametrize("form", NOT_CACHED)
def test_code_that_cannot_be_followed_is_not_cached(form, write, tmp_path):
    write(NOT_CACHED[form], 0)
    with pytest.warns(UserWarning, match="'mine' are not cached"):
        assert error(cache=tmp_path / "cache") > 25
    assert os.listdir(tmp_path / "cache") == []


def test_a_run_between_an_edit_and_its_reload_does_not_spoil_the_cache(write, tmp_path):
    write(CACHED["import inside"], 0)
    write(CACHED["import inside"], 1, reload=False)
    assert error(cache=tmp_path / "cache") > 25
    write(CACHED["import inside"], 1)
    assert error(cache=tmp_path / "cache") == 0


def test_workers_run_the_code_that_the_caller_holds(write):
    source = CACHED["import inside"]
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "The workers cannot")
        write(source, 0)
        assert error(n_jobs=2) > 25
        write(source, 1)
        assert error(n_jobs=2) == 0
    write(source, 0, reload=False)
    with pytest.warns(UserWarning, match="The workers cannot import the code of 'mine'"):
        assert error(n_jobs=2) == 0
