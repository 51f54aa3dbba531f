"""Digests of code, which say whether a stored fold or a worker may be trusted."""

import dis
import hashlib
import pickle
import platform
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import joblib
from joblib.hashing import NumpyHasher

import kdml

# The libraries whose arithmetic or random draws reach every method's results.
_LIBRARIES = ("numba", "numpy", "pandas", "scikit-learn", "scipy")
_MAIN = ("__main__", "__mp_main__")  # a script or a notebook, and its name in a spawned process
# Code that uses one of these reaches other code by a name that is only known when it runs.
_OPAQUE_GLOBALS = {"globals", "eval", "exec", "__import__", "__name__"}
_OPAQUE_NAMES = {"__globals__", "import_module", "exec_module", "run_path", "run_module", *_MAIN}


@cache
def library_digest(*files: Path) -> str:
    """Return a digest of kdml's sources, the versions of Python and the libraries, and `files`.

    The files are read once, so the digest describes the code that this process is running even
    after an edit.
    """
    sources = sorted(Path(kdml.__file__).parent.rglob("*.py"))
    contents = [path.read_bytes() for path in (*sources, *files)]
    versions = [platform.python_version(), *map(metadata.version, _LIBRARIES)]
    return joblib.hash((contents, versions), hash_name="sha1")


class Fingerprint(NamedTuple):
    """What can be told of an object's parameters and code."""

    digest: str
    own_code: bool  # whether any of the code is the caller's
    complete: bool  # whether the digest covers all that the code can be seen to reach


def fingerprint(method: object) -> Fingerprint:
    """Digest an estimator's parameters, and whatever code the caller wrote for it.

    A pickle names a class and leaves its code out, so it would miss an edit in a notebook's cell.
    Here the caller's own classes and functions count as they stand in memory, with the global
    values and the modules that they use. Those of an installed library count by name and version.
    """
    hasher = _CodeHasher()
    digest = hasher.hash(method)
    return Fingerprint(digest, hasher.own_code, hasher.complete)


def own_modules() -> dict[str, str]:
    """Return the file of each loaded module that is neither installed nor the main program."""
    files = {name: _file(name) for name in list(sys.modules) if name not in _MAIN}
    return {name: file for name, file in files.items() if file and not _is_library(name)}


def file_digest(file: str) -> str | None:
    """Return a digest of a file, or None if it cannot be read."""
    with suppress(OSError):
        return hashlib.sha1(Path(file).read_bytes()).hexdigest()
    return None


class _CodeHasher(NumpyHasher):
    """joblib's hasher, with a description in place of each class, function and module."""

    def __init__(self) -> None:
        super().__init__(hash_name="sha1")
        self.own_code = False
        self.complete = True
        self._described: set[object] = set()

    def save(self, obj: Any) -> None:
        try:
            super().save(self._describe(obj))
        except (TypeError, ValueError, RuntimeError, pickle.PicklingError):
            self.complete = False  # an open file, for example, cannot be shown to be unchanged

    def memoize(self, obj: Any) -> None:
        if not isinstance(obj, tuple):  # equal tuples are one object in one process, two in another
            super().memoize(obj)

    def _describe(self, obj: Any) -> object:
        if isinstance(obj, CodeType):  # without its file and line, which change with each session
            return obj.co_code, obj.co_consts, obj.co_names, obj.co_varnames, obj.co_exceptiontable
        if isinstance(obj, frozenset):  # whose order changes with each session
            return "frozenset", set(obj)
        if isinstance(obj, property):
            return obj.fget, obj.fset
        if isinstance(obj, MethodType):
            return obj.__func__, obj.__self__
        if not isinstance(obj, type | FunctionType | ModuleType):
            return (type(obj).__name__, obj.__wrapped__) if _only_wraps(obj) else obj

        module = obj.__name__ if isinstance(obj, ModuleType) else str(obj.__module__)
        name = f"{module}:{getattr(obj, '__qualname__', '')}"
        # functools.wraps gives a function the names of another, but not its globals.
        home = str(obj.__globals__.get("__name__")) if isinstance(obj, FunctionType) else module
        is_made_on_demand = "<locals>" in name
        if _is_library(module) and _is_library(home) and not is_made_on_demand:
            package = sys.modules.get(module.partition(".")[0])
            return f"{name} {getattr(package, '__version__', '')}"
        if obj in self._described:  # a class that names itself, for example
            return name
        self._described.add(obj)
        self.own_code |= not _is_library(home)
        members = {
            key: value
            for key, value in vars(obj).items()
            if isinstance(value, FunctionType) or not key.startswith(("__", "_abc_"))
        }
        if isinstance(obj, FunctionType):
            return self._describe_function(obj, is_own=not _is_library(home)), members
        return name, getattr(obj, "__bases__", None), type(obj), members

    def _describe_function(self, function: FunctionType, is_own: bool) -> object:
        steps = list(_instructions(function.__code__))
        names = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        words = {step.argval for step in steps if isinstance(step.argval, str)}
        loaded = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
        if is_own and (loaded & _OPAQUE_GLOBALS or words & _OPAQUE_NAMES):
            self.complete = False
        used = {name: function.__globals__.get(name) for name in names}
        imported = list(_imports(steps, function.__globals__)) if is_own else []
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        defaults = function.__defaults__, function.__kwdefaults__
        return function.__code__, defaults, closure, used, imported


def _only_wraps(obj: object) -> bool:
    """Tell whether something is a function under a library's decorator, such as `numba.njit`."""
    if isinstance(obj, partial) or not _is_library(type(obj).__module__):  # these hold more
        return False
    return (callable(obj) or isinstance(obj, classmethod)) and hasattr(obj, "__wrapped__")


def _file(module: str) -> str:
    # Not getattr, which would make a lazy module load.
    return getattr(sys.modules.get(module), "__dict__", {}).get("__file__") or ""


def _is_library(module: str) -> bool:
    package = module.partition(".")[0]
    file = _file(module) or _file(package)
    if package in _MAIN:  # under a notebook or a test runner, that may be an installed file
        return False
    if package in sys.stdlib_module_names and (not file or file.startswith(sys.base_prefix)):
        return True
    return package == "kdml" or "site-packages" in file or "dist-packages" in file


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the steps of some code, and then those of its inner functions."""
    yield from (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for value in code.co_consts:
        if isinstance(value, CodeType):
            yield from _instructions(value)


def _imports(steps: list[dis.Instruction], namespace: dict[str, Any]) -> Iterator[ModuleType]:
    """Run the import statements among some steps, and yield their modules."""
    for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            with suppress(
                Exception
            ):  # the function may never get there, and will say so if it does
                yield __import__(step.argval, namespace, None, names.argval, level.argval)
