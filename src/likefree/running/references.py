"""The variables that a user's functions can reach, and what each of them holds."""

import dis
import pickle
import random
import site
import sys
import sysconfig
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from likefree.running.encoding import digest

GENERATORS = (np.random.Generator, np.random.BitGenerator, np.random.RandomState, random.Random)
MOST_BYTES = 2**26  # More than this of one value is not compared, copied or sent.

_MOST_PARTS = 20_000
_NOT_ENTERED = (FunctionType, type, ModuleType, Iterator, *GENERATORS)
_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


class Contents:
    """What a value holds, found by pickling it into a checksum.

    Code, generators and whatever cannot be pickled count by their names, so any value will do.
    `parts` has every object met, apart from numbers, strings and plain containers.
    """

    def __init__(self, value: Any) -> None:
        self.parts: list[Any] = []
        self.size = self._crc = 0
        self._arrays: list[Any] = []
        with suppress(Exception):  # It is too large or too deep, and its start must do.
            _Pickler(self).dump(sorted(value, key=repr) if type(value) is set else value)

    def checksum(self) -> str:
        functions = [p for p in self.parts if isinstance(p, FunctionType) and not is_installed(p)]
        arrays = [zlib.crc32(a.ravel("K")[: MOST_BYTES // 8].tobytes()) for a in self._arrays]
        return digest([self._crc, arrays, [instructions(f.__code__) for f in functions]])

    def write(self, piece: bytes) -> None:
        self._crc, self.size = zlib.crc32(piece, self._crc), self.size + len(piece)
        if self.size > MOST_BYTES:
            raise OverflowError

    def reduce(self, part: Any) -> Any:
        """As `__reduce__`, but for a pickle that is never loaded."""
        self.parts.append(part)
        if isinstance(part, np.ndarray) and not part.dtype.hasobject:
            self._arrays.append(part)
            self.size += part.nbytes
            return str, part.shape
        with suppress(Exception):
            if len(self.parts) < _MOST_PARTS and not isinstance(part, _NOT_ENTERED):
                inner = part.fget if type(part) is property else getattr(part, "__wrapped__", None)
                reduced = (str, (inner,)) if inner else part.__reduce_ex__(4)
                if isinstance(reduced, tuple):
                    return reduced
        return str, (getattr(part if callable(part) else type(part), "__name__", ""),)


class _Pickler(pickle.Pickler):
    def __init__(self, contents: Contents) -> None:
        super().__init__(contents, 4)
        self._reduce = contents.reduce

    def reducer_override(self, part: Any) -> Any:
        return NotImplemented if part is str else self._reduce(part)


@dataclass
class Variable:
    name: str  # Such as "rate" or "Farm.offset".
    value: Any
    owner: Any = None  # The module or class whose attribute it is.
    function: FunctionType | None = None  # The function that mentions it.
    parts: Sequence[Any] = ()  # As in `Contents`.


def reachable(roots: Mapping[str, Any]) -> list[Variable]:
    """Breadth first. Of installed code, only the package of the root "simulator" is entered."""
    simulator = getattr(roots["simulator"], "func", roots["simulator"])
    own = {_package(simulator)} - {"likefree", "numpy", "scipy", *sys.stdlib_module_names}
    found, parts, entered = [Variable(*root) for root in roots.items()], {}, set()
    for variable in found:  # The list grows.
        if id(variable.value) not in parts:
            parts[id(variable.value)] = Contents(variable.value).parts
        variable.parts = parts[id(variable.value)]
        for part in variable.parts:
            if isinstance(part, FunctionType | type) and id(part) not in entered:
                entered.add(id(part))
                found += _of_class(part, own) if isinstance(part, type) else _of_function(part, own)
    return found


def is_installed(code: Any, own: set[str] | tuple[()] = ()) -> bool:
    """Whether a function, class or module is Python's or a library's, other than those `own`."""
    name = _module_name(code)
    if name == "__main__" or name not in sys.modules or _package(code) in own:
        return False
    module = vars(sys.modules[name])
    file = module.get("__file__") or next(iter(module.get("__path__", ())), None)
    return file is None or file.startswith(_LIBRARIES) or _package(code) == "likefree"


def instructions(code: CodeType) -> list[Any]:
    """A function's code and constants, which do not change when it moves in its file."""
    constants = [instructions(c) if isinstance(c, CodeType) else c for c in code.co_consts]
    return [code.co_code.hex(), code.co_names, constants]


def _module_name(code: Any) -> str:
    if isinstance(code, FunctionType):  # A wrapper claims the `__module__` of what it wraps.
        return str(code.__globals__.get("__name__"))
    return code.__name__ if isinstance(code, ModuleType) else str(getattr(code, "__module__", ""))


def _package(code: Any) -> str:
    return _module_name(code).partition(".")[0]


def _of_class(kind: type, own: set[str]) -> Iterator[Variable]:
    for base in kind.__mro__:
        for key, value in () if is_installed(base, own) else sorted(vars(base).items()):
            if not key.startswith("__") or isinstance(value, FunctionType):
                yield Variable(f"{base.__name__}.{key}", value, base)


def _of_function(function: FunctionType, own: set[str]) -> list[Variable]:
    code, scope, local = function.__code__, function.__globals__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            local[name] = cell.cell_contents
    if is_installed(function, own):
        return [Variable(*item) for item in local.items()]
    positional = reversed(code.co_varnames[: code.co_argcount])
    local |= zip(positional, reversed(function.__defaults__ or ()), strict=False)
    local |= function.__kwdefaults__ or {}
    names, dotted = _mentions(code)
    local |= {name: sys.modules.get(name) for name in names if ("import", name) in dotted}
    home = sys.modules.get(_module_name(function))
    home = home if getattr(home, "__dict__", None) is scope else None
    found = [Variable(name, value, None, function) for name, value in local.items()]
    found += [Variable(name, scope[name], home, function) for name in names if name in scope]
    modules = set()
    for variable in found:  # The list grows, with what the modules hold.
        module, known_as = variable.value, variable.name.rpartition(".")[2]
        if isinstance(module, ModuleType) and (module, known_as) not in modules:
            modules.add((module, known_as))
            for name in filter(vars(module).__contains__, names):
                value, path = vars(module)[name], f"{variable.name}.{name}"
                if not is_installed(module, own):
                    found.append(Variable(path, value, module, function))
                # Of a library, only code that is spelt out: `np.random.normal`, not `rng.normal`.
                elif (known_as, name) in dotted and (callable(value) or type(value) is ModuleType):
                    found.append(Variable(path, value, None, function))
    return [variable for variable in found if not isinstance(variable.value, ModuleType)]


@lru_cache(256)
def _mentions(code: CodeType) -> tuple[list[str], set[tuple[str, str]]]:
    """A function's global and attribute names, and its pairs such as np.random and import os."""
    names, dotted = set(code.co_names), set()
    steps = (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for before, step in pairwise(steps):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            dotted.add((str(before.argval), step.argval))
        elif step.opname == "IMPORT_NAME":
            dotted.add(("import", step.argval))
    for more_names, more in (_mentions(c) for c in code.co_consts if isinstance(c, CodeType)):
        names, dotted = names.union(more_names), dotted | more
    return sorted(names), dotted
