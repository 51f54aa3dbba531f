"""Kernel Density Metric Learning and LMNN. The names in ``__all__`` are the whole public API."""

# Python refuses to import these two once the main thread has ended, when another may need them.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401

import lazy_loader

from kdml._storage.legacy.finder import install_finder

__version__ = "2.0.0"

# ``__init__.pyi`` lists the names. Each is imported on first use, so that `kdml --help` does not
# wait for scikit-learn and numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

install_finder()  # so that the pickles of earlier releases open
