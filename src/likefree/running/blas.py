"""One thread for linear algebra, in every process of a run.

Workers would otherwise fight for cores. The calling process gets the same limit, because the
number of threads changes how a long dot product is rounded, and with it a seeded result.
"""

import os
import sys
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_PROCESSORS = os.cpu_count() or 1


def limit_threads() -> AbstractContextManager[Any]:
    """Takes effect at once, and leaving the context undoes it."""
    return _libraries(len(sys.modules)).limit(limits=_threads(), user_api="blas")


def worker_environment(cores_each: int) -> dict[str, str]:
    """The same limit for a new process, whose own OpenMP code gets its share of the cores."""
    openmp = os.environ.get("OMP_NUM_THREADS", str(cores_each))
    return dict.fromkeys(_VARIABLES, str(_threads())) | {"OMP_NUM_THREADS": openmp}


def _threads() -> int:
    """BLAS reads these only as it loads, and a Dask cluster, for one, sets them later."""
    for name in (*_VARIABLES, "OMP_NUM_THREADS"):
        if (value := os.environ.get(name, "")).isdecimal() and int(value):
            return min(int(value), _PROCESSORS)
    return 1


@lru_cache(maxsize=1)
def _libraries(modules_loaded: int) -> Any:
    """Finding them takes milliseconds, so it is done again only after an import."""
    return ThreadpoolController()
