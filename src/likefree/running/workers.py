"""Where tasks run."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol

from likefree.arrays import whole_number
from likefree.running.job import Job, Outcome, Task


class Pool(Protocol):
    @property
    def size(self) -> int:
        """How many tasks can run at once."""

    @property
    def worthwhile_seconds(self) -> float:
        """A stage that is quicker than this runs in the calling thread."""

    def submit(self, task: Task) -> Future[Outcome]: ...

    def close(self) -> None: ...


def open_pool(workers: Any, job: Job, threadsafe: bool) -> Pool | None:
    """None means that the calling thread does the work."""
    if workers is None:
        workers = _cores() if threadsafe else 1
    count = whole_number(workers, "workers")
    return _Threads(count, job) if count > 1 else None


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Threads:
    worthwhile_seconds = 0.002

    def __init__(self, size: int, job: Job) -> None:
        self.size, self._job = size, job
        self._executor = ThreadPoolExecutor(size)

    def submit(self, task: Task) -> Future[Outcome]:
        return self._executor.submit(self._job.run, task)

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
