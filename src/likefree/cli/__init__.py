"""The command line. Nothing here imports NumPy until a command runs, so help is quick."""

import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout

from likefree.cli.output import FAILED, INTERRUPTED, REFUSED, Answer, reserve_stdout, say
from likefree.errors import InputError, LikefreeWarning, SimulationError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, by default the one that started this process, and return its exit status."""
    if arguments is None:
        reserve_stdout()
        arguments = sys.argv[1:]
    try:
        return _run(list(arguments))
    except InputError as error:
        say(f"Error: {' '.join(str(error).split())}")
        return REFUSED
    except SimulationError as error:
        say(f"Error: {error}")
        return FAILED
    except KeyboardInterrupt:
        say("Interrupted before there was a result.")
        return INTERRUPTED
    except BrokenPipeError:
        return FAILED


def _run(arguments: list[str]) -> int:
    from cyclopts import CycloptsError

    from likefree.cli.commands import app

    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        raise InputError(str(error)) from None
    if command.__module__.startswith("cyclopts"):  # --help and --version
        command(*bound.args, **bound.kwargs)
        return 0
    with redirect_stdout(sys.stderr), warnings.catch_warnings():
        warnings.simplefilter("ignore", LikefreeWarning)  # Each result prints its own.
        answer: Answer = command(*bound.args, **bound.kwargs)
    return answer.deliver(arguments)
