import inspect
import os
from pathlib import Path

# Tests run in parallel already; a thread pool in each would fight for the same cores.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
os.environ.setdefault("MPLBACKEND", "Agg")
# Many tests compile the same small programs, in several processes.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".jax_cache"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture
def brief_training(monkeypatch):
    """For a test that runs a learned likelihood, but asks nothing of its accuracy."""
    from likefree.learning import Likelihood

    fit = Likelihood.fit

    def briefly(*arguments, **keywords):
        given = inspect.signature(fit).bind(*arguments, **keywords).arguments
        return fit(**given | {"steps": 200})

    monkeypatch.setattr(Likelihood, "fit", briefly)


@pytest.fixture(scope="session")
def reference_data():
    """The folder of other people's data, which the repository may not hold."""
    folder = os.environ.get("LIKEFREE_DATA")
    if not folder:
        pytest.skip("LIKEFREE_DATA does not name the folder of reference data")
    return Path(folder)
