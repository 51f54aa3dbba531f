"""Take the caller's own code to a worker, and make sure that it is still the same code there.

A class or function of a module travels by name, and a worker that imported the module before an
edit would run the old code. So a worker forgets the caller's modules at the start of each run. It
then checks that what it imported is what the caller holds.
"""

import importlib
import sys
import threading
import uuid
from functools import lru_cache
from typing import Any

import cloudpickle

from kdml.study.digest import fingerprint, own_modules

_THIS_PROCESS = uuid.uuid4()
_OPENING = threading.Lock()  # a Dask worker may have several threads


class OtherCodeError(Exception):
    """A worker cannot import the code that the caller holds."""


class Parcel:
    """An object that is unpickled only when it is opened. The parcels of one `run` share it."""

    def __init__(self, content: Any, run: uuid.UUID) -> None:
        self.content = content
        self.pickled: bytes | None = None
        self.fingerprint = fingerprint(content)
        self.sender = _THIS_PROCESS
        self.run = run

    def __getstate__(self) -> dict[str, Any]:
        pickled = self.pickled or cloudpickle.dumps(self.content)
        return vars(self) | {"content": None, "pickled": pickled}

    def open(self) -> Any:
        if self.pickled is None:
            return self.content
        if self.sender == _THIS_PROCESS or not self.fingerprint.own_code:
            return cloudpickle.loads(self.pickled)
        with _OPENING:
            opened = _start_afresh(self.run)
            digest = self.fingerprint.digest
            if digest not in opened:  # checked once, since a fit may change the code's globals
                opened[digest] = _checked(self.pickled, digest)
            return opened[digest]


@lru_cache(maxsize=1)
def _start_afresh(run: uuid.UUID) -> dict[str, Any]:
    """Forget the caller's modules, once for each run. Return a place for its opened parcels."""
    for name, file in own_modules().items():
        if file.endswith(".py"):  # a compiled module cannot be loaded twice
            del sys.modules[name]
    importlib.invalidate_caches()
    return {}


def _checked(pickled: bytes, digest: str) -> Any:
    try:
        content = cloudpickle.loads(pickled)
    except Exception as error:
        raise OtherCodeError from error
    if fingerprint(content).digest != digest:
        raise OtherCodeError
    return content
