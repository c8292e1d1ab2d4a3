"""Measurement noise: a user's function from a simulator's output to the data's distributions.

SciPy takes longer to make one distribution than most equations take to solve. So the function,
which is written for one draw, is called on many at once wherever that gives the same arguments.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from likefree.arrays import Array
from likefree.data import arrays_in, map_arrays, named_arrays, normal_form
from likefree.errors import InputError
from likefree.prior import Layout, is_classic, single_draws

_NEW_STYLE = {"sf": "ccdf", "ppf": "icdf"}


class Noisy:
    """A simulator, `func`, followed by its noise. Each gets the parameters that it names."""

    def __init__(
        self, func: Callable[..., Any], noise: Callable[..., Any], layout: Layout, batched: bool
    ) -> None:
        self.func, self._noise, self._layout, self._batched = func, noise, layout, batched
        self.is_random = False  # Whether the simulator has been found to draw.
        known = (*layout.names, *layout.fixed)
        self.names = names_taken(func, known, "the simulator", "rng")
        own = names_taken(noise, known, "noise", "output")
        self._random = [name for name in own if name in layout.names]
        self._fixed = {name: layout.fixed[name] for name in own if name in layout.fixed}
        if unused := [name for name in known if name not in self.names + own]:
            raise InputError(f"neither the simulator nor noise takes the parameter {unused[0]!r}")

    def with_layout(self, layout: Layout) -> "Noisy":
        return Noisy(self.func, self._noise, layout, self._batched)

    def __call__(self, rng: np.random.Generator, /, **parameters: Any) -> Any:
        own = {name: np.array(parameters[name]) for name in self._random}
        output = self.output(rng, **parameters)
        if self._batched:
            return map_leaves(lambda law: law.draw(rng), self.laws(output, own))
        return map_leaves(partial(_draw, rng), self._given(output, own))

    def output(self, rng: np.random.Generator, /, **parameters: Any) -> Any:
        """The noiseless output, as arrays that the simulator cannot fill again."""
        output = self.func(rng, **{name: parameters[name] for name in self.names})
        return map_arrays(np.copy, normal_form(output))

    def drawers(self, outputs: Sequence[Any], theta: Array) -> list[Callable[[Any], Any]]:
        """For the outputs of single draws: functions of a generator that finish their calls."""
        values = self._layout.unpack(theta)

        def alone(row: int, rng: np.random.Generator) -> Any:
            return map_leaves(partial(_draw, rng), self._one(outputs[row], values, row))

        def together(row: int, rng: np.random.Generator) -> Any:
            return map_leaves(lambda law: law.draw_row(row, rng), laws)

        try:
            laws = self.laws(map_leaves(lambda *parts: np.stack(parts), *outputs), values)
        except Exception:  # Their shapes differ, or one of them must meet its own error.
            return [partial(alone, row) for row in range(len(outputs))]
        return [partial(together, row) for row in range(len(outputs))]

    def laws(self, outputs: Any, values: Mapping[str, Array]) -> Any:
        """A `Law` for each part of the data. `outputs` and `values` have a row for each draw."""
        if not (arrays := arrays_in(outputs)) or not arrays[0].ndim:
            raise InputError("the simulator must return numbers, with one row for each draw")
        count, rank = len(arrays[0]), max(array.ndim for array in arrays)

        def one(row: int) -> Any:
            return self._one(
                map_arrays(lambda a: a[[row] if self._batched else row].copy(), outputs),
                values,
                row,
            )

        def padded(value: Array) -> Array:
            return np.expand_dims(value, tuple(range(1, 1 + rank - value.ndim))).copy()

        def last(value: Array) -> Array:
            return np.moveaxis(value, 0, -1).copy()

        # If the function mixes the draws up, that shows most in those at the extremes.
        sizes = arrays[0].reshape(count, -1).sum(axis=1)
        rows = np.unique(np.argsort(sizes)[[0, int(np.sum(sizes == sizes)) - 1]])
        references = [one(row) for row in rows]
        ways: list[tuple[Any, Any, int]] = [(np.copy, padded, 0), (last, last, -1)]
        if self._batched:
            ways.insert(0, (np.copy, np.copy, 0))
        for of_output, of_value, axis in ways:
            with suppress(Exception), np.errstate(all="ignore"):
                own = {name: of_value(values[name]) for name in self._random}
                whole = self._given(map_arrays(of_output, outputs), own)
                stacked = partial(_Stacked.of, count, axis, rows, self._batched)
                return map_leaves(stacked, whole, *references)
        return map_leaves(lambda *each: _Listed(each, self._batched), *map(one, range(count)))

    def _one(self, output: Any, values: Mapping[str, Array], row: int) -> Any:
        own = {name: values[name][[row]] for name in self._random}
        return self._given(output, own if self._batched else next(single_draws(own, {}, 1)))

    def _given(self, output: Any, random: Mapping[str, Any]) -> Any:
        """Named parts of the output that the noise leaves out stay as they are."""
        result, leaves = self._noise(output, **random, **self._fixed), list[Any]()
        if isinstance(output, dict) and isinstance(result, Mapping):
            result = {**output, **result}
        map_leaves(leaves.append, result)
        if not any(map(_is_distribution, leaves)):
            raise InputError(
                "noise must return a SciPy distribution, such as stats.norm(output, sigma), or a "
                f"dict of them, not {result!r:.60}"
            )
        if any(isinstance(a, dict) for x in leaves if is_classic(x) for a in _arguments(x)):
            name = next(iter(output))
            raise InputError(
                "the simulator's output has named parts, so noise must return a distribution for "
                f"each that is observed, as in {{{name!r}: stats.norm(output[{name!r}], sigma)}}"
            )
        return result


@dataclass(frozen=True)
class _Stacked:
    """One of SciPy's classic families, whose `arguments` have a row for each draw.

    With no family, the one argument is a part that has no noise.
    """

    family: Any
    arguments: list[Array]
    keywords: tuple[str, ...] = ()  # Those of the last arguments.

    @classmethod
    def of(
        cls, count: int, axis: int, rows: Array, batched: bool, whole: Any, *references: Any
    ) -> "_Stacked":
        """Raises unless `whole`, with the draws along `axis`, has the `references` at `rows`."""
        shape = np.broadcast_shapes(*map(np.shape, _arguments(references[0])))[int(batched) :]
        full = (*shape, count) if axis else (count, *shape)
        arguments = [np.moveaxis(np.broadcast_to(a, full), axis, 0) for a in _arguments(whole)]
        for row, reference in zip(rows, references, strict=True):
            for ours, theirs in zip(arguments, _arguments(reference), strict=True):
                same = (ours[row] == theirs).all()
                if not (same or np.allclose(ours[row], theirs, 1e-12, 0, equal_nan=True)):
                    raise ValueError
        return (
            cls(whole.dist, arguments, (*whole.kwds,))
            if is_classic(whole)
            else cls(None, arguments)
        )

    @property
    def kind(self) -> str:
        return "exact" if self.family is None else _kind(self.family)

    def draw(self, rng: np.random.Generator) -> Array:
        return self.draw_row(slice(None), rng)

    def draw_row(self, row: Any, rng: np.random.Generator) -> Array:
        arguments = [argument[row] for argument in self.arguments]
        if self.family is None:
            return np.array(arguments[0])
        return _draw_classic(rng, self.family, *self._split(arguments))

    def apply(self, method: str, values: Array) -> Array:
        """A distribution's method, at `values` of shape (any number, one or each draw, places)."""
        flat = [argument.reshape(len(argument), -1) for argument in self.arguments]
        args, named = self._split(flat)
        return np.asarray(getattr(self.family, method)(values, *args, **named))

    def _split(self, arguments: list[Array]) -> tuple[list[Array], dict[str, Array]]:
        place = len(arguments) - len(self.keywords)
        return arguments[:place], dict(zip(self.keywords, arguments[place:], strict=True))


@dataclass(frozen=True)
class _Listed:
    """The same, from one distribution for each draw."""

    each: Sequence[Any]
    batched: bool  # Each then has a leading axis of one.

    @property
    def kind(self) -> str:
        first = self.each[0]
        return _kind(getattr(first, "dist", first)) if _is_distribution(first) else "exact"

    def draw(self, rng: np.random.Generator) -> Array:
        return np.stack([self.draw_row(row, rng) for row in range(len(self.each))])

    def draw_row(self, row: int, rng: np.random.Generator) -> Array:
        values = np.asarray(_draw(rng, self.each[row]))
        return values[0] if self.batched and values.shape[:1] == (1,) else values

    def apply(self, method: str, values: Array) -> Array:
        name = method if is_classic(self.each[0]) else _NEW_STYLE.get(method, method)
        shape, count = np.shape(self.draw_row(0, np.random.default_rng(0))), len(self.each)
        values = np.broadcast_to(values, (len(values), count, values.shape[2]))
        results = [
            getattr(one, name)(values[:, row].reshape(-1, *shape)).reshape(len(values), -1)
            for row, one in enumerate(self.each)
        ]
        return np.stack(results, axis=1)


Law = _Stacked | _Listed


def laws_by_name(laws: Any) -> dict[str, Law]:
    """By the names that a `Description` gives the parts."""
    found: list[Law] = []

    def numbered(law: Law) -> Array:
        found.append(law)
        return np.array(len(found) - 1)

    return {name: found[number] for name, number in named_arrays(map_leaves(numbered, laws))}


def map_leaves(function: Callable[..., Any], *trees: Any) -> Any:
    """Over the matching parts of dicts and tuples, in the order of a flat data set."""
    first = trees[0]
    if isinstance(first, Mapping):
        return {
            key: map_leaves(function, *(tree[key] for tree in trees))
            for key in sorted(first, key=str)
        }
    if isinstance(first, tuple) or (isinstance(first, list) and any(map(_is_distribution, first))):
        return tuple(map_leaves(function, *parts) for parts in zip(*trees, strict=True))
    return function(*trees)


def _kind(family: Any) -> str:
    """If its values are independent, "discrete" or "continuous". Otherwise "joint"."""
    names = {kind.__name__ for kind in type(family).__mro__}
    if names & {"rv_discrete", "DiscreteDistribution"}:
        return "discrete"
    return "continuous" if hasattr(family, "support") else "joint"


def _is_distribution(leaf: Any) -> bool:
    return hasattr(leaf, "rvs") or hasattr(leaf, "icdf")


def _arguments(leaf: Any) -> list[Any]:
    if is_classic(leaf):
        return [*leaf.args, *leaf.kwds.values()]
    if _is_distribution(leaf):
        raise TypeError("only SciPy's classic distributions show their arguments")
    return [leaf]


def _draw(rng: np.random.Generator, leaf: Any) -> Any:
    if is_classic(leaf):
        return _draw_classic(rng, leaf.dist, leaf.args, leaf.kwds)
    if hasattr(leaf, "rvs"):
        return leaf.rvs(random_state=rng)
    return leaf.sample(rng=rng) if _is_distribution(leaf) else leaf


def _draw_classic(rng: np.random.Generator, family: Any, args: Any, named: Any) -> Array:
    """Invalid arguments, such as a rate below zero, give NaN: the simulation has failed."""
    shape = np.broadcast(*args, *named.values()).shape
    try:
        return np.asarray(family.rvs(*args, **named, size=shape, random_state=rng))
    except ValueError:
        with np.errstate(all="ignore"):
            return np.asarray(family.ppf(rng.random(shape), *args, **named))


def names_taken(
    function: Any, known: Sequence[str], what: str, first: str, every: bool = False
) -> list[str]:
    """The parameters that a function takes after its `first` argument, which may have to be `every`
    one that is `known`. A compiled function whose signature does not tell takes them all."""
    if not callable(function):
        raise InputError(f"{what} must be a function, not {function!r}")
    try:
        signature = inspect.signature(function)
    except ValueError:
        return list(known)
    arguments = signature.parameters
    takes_all = every or any(own.kind is own.VAR_KEYWORD for own in arguments.values())
    names = [name for name in known if takes_all or name in arguments]
    try:
        signature.bind(None, **dict.fromkeys(names))
    except TypeError as error:
        raise InputError(
            f"{what} takes {signature}, but the prior calls it with "
            f"({', '.join([first, *names])}): {error}"
        ) from None
    return names
