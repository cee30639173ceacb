"""Compiling loops with Numba. It is slow to import, so import this only in order to compute."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile a function that releases the GIL. The code is kept on disk for later processes."""
    # "contract" allows fused multiply-adds. Unlike Numba's other fast maths, it respects NaN.
    jit = partial(
        numba.njit, nogil=True, error_model="numpy", forceinline=True, fastmath={"contract"}
    )
    try:
        return cast(Function, jit(cache=True)(function))
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return cast(Function, jit()(function))
