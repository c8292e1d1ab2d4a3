"""One thread for linear algebra, in every process of a run.

Workers would otherwise fight for cores. The calling process gets the same limit, because the
number of threads changes how a long dot product is rounded, and with it a seeded result.
"""

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def limit_threads() -> AbstractContextManager[Any]:
    """Takes effect at once, and leaving the context undoes it."""
    if _user_has_chosen():
        return nullcontext()
    return _libraries(len(sys.modules)).limit(limits=1, user_api="blas")


def worker_environment(cores_each: int) -> dict[str, str]:
    """The same limit for a new process, whose own OpenMP code gets its share of the cores."""
    if _user_has_chosen():
        return {}
    return dict.fromkeys(_VARIABLES, "1") | {"OMP_NUM_THREADS": str(cores_each)}


def _user_has_chosen() -> bool:
    return any(name in os.environ for name in (*_VARIABLES, "OMP_NUM_THREADS"))


@lru_cache(maxsize=1)
def _libraries(modules_loaded: int) -> Any:
    """Finding them takes milliseconds, so it is done again only after an import."""
    return ThreadpoolController()
