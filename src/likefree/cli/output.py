"""Results go to standard output, and everything else to standard error, always as plain text."""

import json
import math
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from likefree.errors import InputError

FAILED, REFUSED, INTERRUPTED = 1, 2, 130
# A name from a file must not be able to send commands to the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class Answer:
    """What a command found. `write_files` gets the command line, and runs after the printing."""

    text: str
    facts: dict[str, Any]
    as_json: bool
    interrupted: bool = False
    write_files: Callable[[Sequence[str]], None] | None = None

    def deliver(self, arguments: Sequence[str]) -> int:
        try:
            shown = json.dumps(_finite(self.facts), indent=2) if self.as_json else self.text
            print(_printable(shown), flush=True)
        finally:
            if self.write_files is not None:
                self.write_files(arguments)
        return INTERRUPTED if self.interrupted else 0


def say(message: str) -> None:
    print(_printable(message), file=sys.stderr, flush=True)


def reserve_stdout() -> None:
    """Keep standard output for `sys.stdout`: compiled code and workers print to standard error."""
    encoding = sys.stdout.encoding
    sys.stdout = os.fdopen(os.dup(1), "w", encoding=encoding, errors="backslashreplace")
    os.dup2(2, 1)


def check_outputs(outputs: dict[str, Path | None], inputs: Iterable[str | Path | None]) -> None:
    """Refuse, before the run, a file that could not be written or that would replace an input."""
    taken = {_identity(Path(path)): "an input" for path in inputs if path}
    for option, path in outputs.items():
        if path is None:
            continue
        if _identity(path) in taken:
            raise InputError(f"{option} {path} would overwrite {taken[_identity(path)]}")
        if os.path.isdir(path):
            raise InputError(f"{option} {path} is a folder; name a file")
        if not os.path.isdir(path.parent):
            raise InputError(f"{option} {path} is in a folder that does not exist")
        if not os.access(path if os.path.exists(path) else path.parent, os.W_OK):
            raise InputError(f"{option} {path} cannot be written: permission denied")
        taken[_identity(path)] = f"the file of {option}"


def _identity(path: Path) -> Any:
    """The same for every name of one file."""
    if not os.path.exists(path):
        return os.path.realpath(path)
    return path.stat().st_dev, path.stat().st_ino


def _printable(text: str) -> str:
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
