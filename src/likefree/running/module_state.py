"""Giving workers the values that a script has set in the modules that it imports.

A module's functions and classes are sent by name, and a worker imports the module afresh. So the
module's variables and class attributes that the model can reach are sent beside them.
"""

import importlib
import inspect
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import reduce
from types import ModuleType
from typing import Any

from likefree.errors import InputError
from likefree.running.references import MOST_BYTES, Contents, Variable, is_installed

Place = tuple[str, ...]  # A module's name, and the attributes that lead from it to a value.
ModuleState = dict[Place, tuple[str, bytes | None]]  # A checksum, and the value unless it is huge.

_MOST_DEPTH = 6
# In a worker: modules that it imported for a job, and places that a job has set.
_ours: set[str | Place] = set()


def module_state(variables: Iterable[Variable], dumps: Callable[[Any], bytes]) -> ModuleState:
    places, state = [], {}
    for variable in variables:
        if (owner := variable.owner) is not None:
            if isinstance(owner, ModuleType):
                at: Place = (owner.__name__,)
            else:
                at = owner.__module__, *owner.__qualname__.split(".")
            if at[0] != "__main__" and _at(at) is owner:  # Or else it is sent by value.
                places.append((*at, variable.name.rpartition(".")[2]))
    for place in (places := [*dict.fromkeys(places)]):  # The list grows.
        contents = Contents(value := _at(place))
        try:
            state[place] = contents.checksum(), None if contents.size > MOST_BYTES else dumps(value)
        except Exception:  # What holds a lock or a connection is sent attribute by attribute.
            if len(place) < _MOST_DEPTH and not is_installed(type(value)):
                places += [(*place, key) for key in getattr(value, "__dict__", ())]
    return state


def apply(state: ModuleState, imported_before: set[str]) -> None:
    """In a worker, once the job has been unpickled."""
    for place in state:
        with suppress(ImportError):  # If the simulator needs it, it will say so.
            importlib.import_module(place[0])
    _ours.update(sys.modules.keys() - imported_before)
    for place, (checksum, pickled) in state.items():
        if (owner := _at(place[:-1])) is None or Contents(_at(place)).checksum() == checksum:
            continue
        if pickled is None:
            raise InputError(
                f"the workers see another model: {'.'.join(place)} differs there, and is too large "
                "to send; load it when its module is imported, or pass it as a fixed parameter"
            )
        value = pickle.loads(pickled)
        if place in _ours or not _belongs_to_worker(place, value):
            setattr(owner, place[-1], value)
            _ours.add(place)


def _at(place: Place) -> Any:
    module = sys.modules.get(place[0])
    return reduce(lambda owner, key: inspect.getattr_static(owner, key, None), place[1:], module)


def _belongs_to_worker(place: Place, value: Any) -> bool:
    """Some values are meant to differ: what an initializer loaded, a process id, a local folder."""
    own = _at(place)
    if value is None or (isinstance(value, list | dict) and not value):
        return place[0] not in _ours
    if isinstance(own, str | os.PathLike) and isinstance(value, str | os.PathLike):
        is_scratch = str(own).startswith(tempfile.gettempdir()) or str(os.getpid()) in str(own)
        is_elsewhere = os.path.isabs(value) and not os.path.exists(os.path.dirname(value))
        return is_scratch or (is_elsewhere and os.path.exists(own))
    return type(own) is int and own == os.getpid()
