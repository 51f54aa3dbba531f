"""The one way in which kdml compiles a loop with numba.

A bare ``njit(cache=True)`` fails where its cache cannot be written or read, and turns Ctrl-C into
an ordinary error, which a cross-validation records as a failed fold before it carries on.
"""

import pickle
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps
from typing import Any, cast

from numba import njit
from numba.extending import overload

from kdml._core.threads import submit

# A full disk, a cache that has become unreadable, or a file of it that was cut short.
_CACHE_ERRORS = (OSError, EOFError, pickle.UnpicklingError)


def compiled(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Decorate a function as ``njit(nogil=True, cache=True, **options)`` does, without its faults.

    Write ``@compiled`` or ``@compiled(fastmath=True)``. Other compiled functions can call the
    result too.
    """
    if function is None:
        return partial(compiled, **options)
    uncached = njit(nogil=True, **options)(function)
    try:
        dispatcher = njit(nogil=True, cache=True, **options)(function)
    except RuntimeError:  # numba found no folder that it can write
        dispatcher = uncached
    has_run = False

    def run(*args: Any, **kwargs: Any) -> Any:
        nonlocal dispatcher, has_run
        try:
            result = dispatcher(*args, **kwargs)
        except _CACHE_ERRORS:  # these arise before the function starts, so nothing is done twice
            dispatcher = uncached
            result = dispatcher(*args, **kwargs)
        has_run = True
        return result

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not has_run:
            # LLVM's callbacks into Python swallow a Ctrl-C, but it only reaches the main thread.
            with ThreadPoolExecutor(1) as compiler:
                return submit(compiler, partial(run, *args, **kwargs)).result()
        try:
            return run(*args, **kwargs)
        except SystemError as error:
            # A signal's handler raised while numba was handing back the result.
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__:
                cause = cause.__cause__
            raise cause from None

    # Compiled callers get their own copy of the function, with the same options.
    overload(call, jit_options=cast(Any, options), strict=False)(lambda *args, **kwargs: function)
    return call
