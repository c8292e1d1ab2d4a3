"""The progress bar."""

import sys
import time
from typing import Any

_NOTEBOOK_REFRESH_SECONDS = 0.3


def shows_progress(wanted: bool | None) -> bool:
    return (_in_notebook() or sys.stderr.isatty()) if wanted is None else wanted


def _in_notebook() -> bool:
    return "ipykernel" in sys.modules


class ProgressBar:
    """Simulations done, their rate and the time left, on standard error or in a notebook cell."""

    def __init__(self, title: str, total: int) -> None:
        from rich import progress
        from rich.console import Console

        self._bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.completed:,.0f}/{task.total:,.0f} {task.fields[note]}"),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=sys.stderr.isatty(),
            redirect_stdout=False,
        )
        self._task = self._bar.add_task(title, total=total, note="starting")
        self._began = self._shown = time.perf_counter()
        self._cell: Any = None

    def __enter__(self) -> "ProgressBar":
        if _in_notebook():
            from IPython.display import display

            self._cell = display(self._table(), display_id=True)
        else:
            self._bar.start()
        return self

    def __exit__(self, *exception: Any) -> None:
        if self._cell is not None:
            self._cell.update(self._table())
        self._bar.stop()

    def update(self, done: int, failures: int) -> None:
        now = time.perf_counter()
        rate = done / (now - self._began)
        note = f"at {rate:,.{0 if rate >= 10 else 2}f}/s" + (
            f", {failures:,} failed" * (failures > 0)
        )
        self._bar.update(self._task, completed=done, note=note)
        if self._cell is not None and now - self._shown > _NOTEBOOK_REFRESH_SECONDS:
            self._cell.update(self._table())
            self._shown = now

    def _table(self) -> Any:
        return self._bar.make_tasks_table(self._bar.tasks)
