"""Everything that likefree raises or warns."""

import sys
import warnings
from collections.abc import Sequence
from typing import Any


class InputError(ValueError):
    """An argument or a file cannot be used. The message says why, in one sentence."""


class StoreError(InputError):
    """A store cannot be read or written, or belongs to another run."""


class SimulationError(RuntimeError):
    """The simulator failed in a way that ends the run. `parameters` holds the values it got."""

    def __init__(self, message: str, parameters: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.parameters = parameters or {}


class ProgramError(RuntimeError):
    """A program run by `lf.external` failed. The message ends with its standard error."""


class ProgramTimeout(ProgramError, TimeoutError):
    """A program run by `lf.external` went past its time limit."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM ended a run. `posterior` is the best result so far, or None."""

    def __init__(self, posterior: Any = None) -> None:
        super().__init__("the run was interrupted; its result so far is in .posterior")
        self.posterior = posterior


class LikefreeWarning(UserWarning):
    """A result needs care. The same text is kept in the result's `warnings`."""


def first_few(items: Sequence[str], most: int) -> str:
    """A list for a message, as in "a, b and 3 more"."""
    shown = ", ".join(items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def warn(message: str) -> None:
    """Issue a warning at the user's own line, however deep the call."""
    frame: Any = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("likefree."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, LikefreeWarning, stacklevel=level)
