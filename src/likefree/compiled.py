"""How every hot loop is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[Function], Function]:
    """Compile on first use, serial and without the GIL, so that the runner's threads share cores.

    Numba's cache notices edits only in a kernel's own file, so kernels call no other file's.
    """

    def compile_lazily(function: Function) -> Function:
        compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
        with suppress(RuntimeError):  # No folder is writable: compile in each process.
            compiled.enable_caching()
        return cast(Function, compiled)

    return compile_lazily
