"""Where tasks run: threads, processes of our own, or the user's executor or Dask cluster."""

import multiprocessing
import os
import threading
from collections.abc import Iterable
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from typing import Any

from likefree.arrays import whole_number
from likefree.errors import InputError, SimulationError
from likefree.running import blas
from likefree.running.job import Job, Task
from likefree.running.remote import Parcel, run_held, run_until_abandoned, start_worker

# Guessing high only makes tasks smaller; guessing low would leave workers idle.
_SIZE_IF_UNKNOWN = 256


class Pool:
    """A future's result is an `Outcome`, or None if the worker needs the task `with_job`."""

    size: int  # How many tasks can run at once.
    sending_seconds = 0.002  # What a task costs beyond its work.
    worthwhile_seconds = 0.0  # A stage that is quicker than this runs in the calling thread.
    deaths: tuple[type[Exception], ...] = ()  # The errors that mean a replaceable worker died.
    attempts_alone = 3  # A unit that brings one of them on this often is to blame.

    def submit(self, task: Task, patience: float, with_job: bool = False) -> Future[Any]:
        raise NotImplementedError

    def abandon(self, futures: Iterable[Future[Any]]) -> None:
        """The run is over: have tasks return what they have finished."""
        self.give_up(futures)

    def give_up(self, futures: Iterable[Future[Any]]) -> None:
        """Nobody will read these."""
        for future in futures:
            future.cancel()

    def close(self) -> None:
        """End what this run started, and nothing of the user's."""


def open_pool(workers: Any, job: Job, threadsafe: bool) -> Pool | None:
    """None means that the calling thread does the work."""
    if type(workers).__name__ == "ClientExecutor":
        workers = workers._client
    if isinstance(workers, ThreadPoolExecutor):
        return _Threads(workers, job)
    if isinstance(workers, Executor):
        return _UsersExecutor(workers, job)
    is_address = isinstance(workers, str) and "://" in workers
    if is_address or hasattr(workers, "get_executor") or hasattr(workers, "scheduler_address"):
        try:
            from likefree.running.cluster import Cluster
        except ImportError:
            raise InputError("a cluster needs Dask: pip install 'likefree[dask]'") from None
        return Cluster(workers, job)
    if workers is None:
        workers = cores() if threadsafe else 1
    shared = isinstance(workers, Processes)
    try:
        count = workers.size if shared else whole_number(workers, "workers")
    except InputError:
        raise InputError(
            "workers must be a whole number of at least 1, an executor, a Dask client or a "
            f"scheduler's address such as 'tcp://host:8786', not {workers!r}"
        ) from None
    if count == 1:
        return None
    if threadsafe:
        return _OwnThreads(ThreadPoolExecutor(count), job)
    return _OnProcesses(workers if shared else Processes(count), job, keep=shared)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _size_of(executor: Any) -> int:
    return int(getattr(executor, "_max_workers", None) or _SIZE_IF_UNKNOWN)


def _submit_to(executor: Executor, *call: Any) -> Future[Any]:
    try:
        return executor.submit(*call)
    except RuntimeError as error:
        raise unusable(error) from error


def unusable(error: BaseException, detail: str = "") -> SimulationError:
    return SimulationError(
        f"the executor given as workers has stopped working{detail}: {error!r}; a number of "
        "workers or a Dask cluster replaces those that die"
    )


class _Threads(Pool):
    sending_seconds = 0.0002

    def __init__(self, executor: ThreadPoolExecutor, job: Job) -> None:
        self.size, self._executor, self._job = _size_of(executor), executor, job
        self._abandoned = threading.Event()

    def submit(self, task: Task, patience: float, with_job: bool = False) -> Future[Any]:
        call = run_until_abandoned, self._job, self._abandoned, task, patience
        return _submit_to(self._executor, *call)

    def abandon(self, futures: Iterable[Future[Any]]) -> None:
        super().abandon(futures)
        self._abandoned.set()


class _OwnThreads(_Threads):
    worthwhile_seconds = 0.002

    def close(self) -> None:
        self._executor.shutdown(wait=False)


class _UsersExecutor(Pool):
    """Its workers cannot be addressed, so the first tasks carry the job and latecomers ask."""

    def __init__(self, executor: Executor, job: Job) -> None:
        self.size, self._executor, self._parcel = _size_of(executor), executor, Parcel.of(job)
        self._submitted = 0

    def submit(self, task: Task, patience: float, with_job: bool = False) -> Future[Any]:
        self._submitted += 1
        parcel = self._parcel if with_job or self._submitted <= self.size else None
        return _submit_to(self._executor, run_held, self._parcel.label, parcel, task, patience)


class Processes:
    """Processes of our own. They start with the first task, and can serve run after run."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._executor: Any = None

    def submit(self, parcel: Parcel, *call: Any) -> Future[Any]:
        """When one process dies, loky ends them all. A new set then starts with `parcel`."""
        if self._executor is not None:
            try:
                return self._executor.submit(*call)
            except BrokenExecutor:
                self.close()
        from loky import ProcessPoolExecutor

        self._their_end, self._our_end = multiprocessing.Pipe(duplex=False)
        self._executor = ProcessPoolExecutor(
            self.size,
            initializer=start_worker,
            initargs=(parcel, self._their_end),
            env=blas.worker_environment(max(cores() // self.size, 1)),
        )
        return self._executor.submit(*call)

    def dismiss(self) -> None:
        """Tell them to drop their work."""
        self._our_end.close()

    def close(self) -> None:
        executor, self._executor = self._executor, None
        if executor is not None:
            # Idle workers end in their own way, and so flush what a simulator has written.
            dismissed = self._our_end.closed
            self.dismiss()
            executor.shutdown(kill_workers=dismissed)
            self._their_end.close()


class _OnProcesses(Pool):
    deaths = (BrokenExecutor,)

    def __init__(self, processes: Processes, job: Job, keep: bool) -> None:
        self.size, self._processes, self._keep = processes.size, processes, keep
        self._parcel = Parcel.of(job)

    def submit(self, task: Task, patience: float, with_job: bool = False) -> Future[Any]:
        call = run_held, self._parcel.label, self._parcel if with_job else None, task, patience
        return self._processes.submit(self._parcel, *call)

    def abandon(self, futures: Iterable[Future[Any]]) -> None:
        self._keep = False
        self._processes.dismiss()

    def give_up(self, futures: Iterable[Future[Any]]) -> None:
        """`close` fails them, which loky cannot do to a cancelled future."""

    def close(self) -> None:
        if not self._keep:
            self._processes.close()
