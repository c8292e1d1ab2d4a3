"""Ending a run early, on a timeout, Ctrl-C or SIGTERM."""

import math
import signal
import threading
import time
from contextvars import ContextVar
from typing import Any

# In a worker: set once nobody waits for the task in hand, which should then return soon.
ABANDONED = ContextVar("abandoned", default=threading.Event())  # noqa: B039


class Stop:
    """Turns signals into a flag, so that a sampler can finish with what it has."""

    def __init__(self, timeout: float | None) -> None:
        self._deadline = time.monotonic() + (timeout or math.inf)
        self._previous: dict[int, Any] = {}
        self.interrupted = False
        # While the calling thread runs a simulator, only an exception can get it out.
        self.raising = False

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    @property
    def reason(self) -> str | None:
        if self.interrupted:
            return "interrupted"
        return "timeout" if time.monotonic() >= self._deadline else None

    def __enter__(self) -> "Stop":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                # A program's own handlers, and signals that it ignores, are left alone.
                if signal.getsignal(number) in (signal.default_int_handler, signal.SIG_DFL):
                    self._previous[number] = signal.signal(number, self._on_signal)
        return self

    def __exit__(self, *exception: Any) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _on_signal(self, number: int, frame: Any) -> None:
        again, self.interrupted = self.interrupted, True
        if self.raising or again:
            raise KeyboardInterrupt
