"""Workers on a Dask cluster."""

import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from distributed import Client, KilledWorker, WorkerPlugin

from likefree.errors import InputError, SimulationError
from likefree.running.job import Job, Task
from likefree.running.remote import Parcel, hold, release, run_held
from likefree.running.workers import Pool

_RECOUNT_SECONDS = 1.0


class _Delivery(WorkerPlugin):
    """The scheduler gives a plugin to every worker once, also to those that join later."""

    def __init__(self, parcel: Parcel) -> None:
        self.parcel = parcel

    def setup(self, worker: Any) -> None:
        hold(self.parcel)

    def teardown(self, worker: Any) -> None:
        release(self.parcel.label)


class Cluster(Pool):
    sending_seconds = 0.01
    deaths = (KilledWorker,)
    attempts_alone = 1  # Dask has tried several workers before it gives a task up.

    def __init__(self, client_or_address: Any, job: Job) -> None:
        self._parcel = Parcel.of(job)
        self._plugin: str | None = f"likefree-{self._parcel.label}"
        self._counted, self._size = -_RECOUNT_SECONDS, 1
        with ExitStack() as stack, _in_touch():
            self._client = client_or_address
            if not isinstance(self._client, Client):
                self._client = stack.enter_context(_connect(client_or_address))
            # Otherwise Dask would merge calls whose arguments are equal.
            self._executor = self._client.get_executor(pure=False)
            self._client.register_plugin(_Delivery(self._parcel), name=self._plugin)
            self._cleanup = stack.pop_all()

    @property
    def size(self) -> int:  # type: ignore[override]
        """Workers come and go while a batch queue grants and ends their jobs."""
        if time.monotonic() - self._counted > _RECOUNT_SECONDS:
            with _in_touch():
                self._size = max(sum(self._client.nthreads().values()), 1)
            self._counted = time.monotonic()
        return self._size

    def submit(self, task: Task, patience: float, with_job: bool = False) -> Future[Any]:
        parcel = self._parcel if with_job else None
        with _in_touch():
            return self._executor.submit(run_held, self._parcel.label, parcel, task, patience)

    def abandon(self, futures: Iterable[Future[Any]]) -> None:
        # Cancelling would also throw away what running tasks are about to return.
        name, self._plugin = self._plugin, None
        if name and self._client.status == "running":
            with suppress(SimulationError), _in_touch():
                self._client.unregister_worker_plugin(name)

    def close(self) -> None:
        self.abandon(())
        self._cleanup.close()


def _connect(address: Any) -> Client:
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot connect to a Dask scheduler at {address}: {error}") from None


@contextmanager
def _in_touch() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Dask has no class of its own for a closed client.
        raise SimulationError(f"the Dask cluster cannot be reached: {error!r}") from error
