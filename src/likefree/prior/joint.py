"""The joint prior.

Every prior is the image of independent standard normals z: each parameter is its conditional
quantile function at Φ(z) (Rosenblatt's transformation, 1952). Samplers work on z, where there are
no bounds, units, integers or simplices, and the density is N(0, I) wherever the constraint holds.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from likefree.arrays import Array, Seed, all_finite, whole_number
from likefree.errors import InputError
from likefree.prior.factors import Conditional, Factor, as_distribution
from likefree.prior.functions import ByName
from likefree.prior.layout import Layout, Parameter, consecutive_slices
from likefree.prior.univariate import Marginal, Univariate, is_classic

_EXAMPLES = 64
_TRIAL_DRAWS = 20_000
_NUMBERS_PER_ATTEMPT = 2**20
_ATTEMPTS_PER_DRAW = 10**5


class Constrainable(ABC):
    """A map from normal coordinates to parameters, of which it may allow only some."""

    layout: Layout

    @property
    @abstractmethod
    def constrained(self) -> bool: ...

    @abstractmethod
    def allows(self, theta: Array) -> Array: ...

    @abstractmethod
    def from_normal(self, z: Array) -> Array: ...

    def propose(
        self, count: int, draw_normal: Callable[[int], Array]
    ) -> tuple[Array, Array, Array]:
        """The first `count` allowed draws of z: their places among all attempts, theta and z."""

        def attempt(size: int) -> tuple[Array, Array]:
            z = draw_normal(size)
            return self.from_normal(z), z

        return self._until_allowed(count, attempt)

    def _until_allowed(self, count: int, attempt: Callable[[int], tuple[Array, ...]]) -> Any:
        """Rejection sampling. `attempt` returns theta, and any arrays that go with its rows."""
        if not self.constrained:
            return (np.arange(count), *attempt(count))
        pieces, found, attempts = [], 0, 0
        while found < count:
            if attempts >= _ATTEMPTS_PER_DRAW * (found + 10):
                raise InputError(
                    f"the constraint `where` holds for only {found} of {attempts:,} draws; "
                    "choose priors that meet it more often"
                )
            wanted = int((count - found) * 1.1 * (attempts + 1) / (found + 1)) + 1
            arrays = attempt(min(wanted, _NUMBERS_PER_ATTEMPT // max(1, self.layout.width) + 1))
            rows = np.flatnonzero(self.allows(arrays[0]))
            pieces.append((attempts + rows, *(array[rows] for array in arrays)))
            found, attempts = found + len(rows), attempts + len(arrays[0])
        return tuple(np.concatenate(parts)[:count] for parts in zip(*pieces, strict=True))


class Prior(Constrainable):
    """Priors by parameter name, with an optional constraint `where` on them.

    Each entry is a SciPy distribution, a function of earlier parameters that returns one, or a
    plain value, which fixes the parameter. `where` is a function of parameters by name.
    """

    def __init__(
        self, entries: Mapping[str, Any], *, where: Callable[..., Any] | None = None
    ) -> None:
        if not isinstance(entries, Mapping):
            raise InputError(
                "the prior must map names to distributions, as in {'mu': stats.norm(0, 5)}"
            )
        self.entries, self.where = dict(entries), where
        self._factors: dict[str, Factor] = {}
        parameters: list[Parameter] = []
        fixed: dict[str, Any] = {}
        examples: dict[str, Array] = {}
        for name, entry in self.entries.items():
            if not isinstance(name, str):
                raise InputError(f"a parameter's name must be text, not {name!r}")
            if distribution := as_distribution(entry, name):
                self._factors[name] = Factor(distribution)
            elif callable(entry):
                self._factors[name] = Conditional(name, entry, examples, fixed)
            else:
                fixed[name] = entry
                continue
            parameters.append(self._add_examples(name, examples))
        self.layout = Layout(tuple(parameters), fixed)
        self._coordinates = consecutive_slices(
            {name: factor.example.dimension for name, factor in self._factors.items()}
        )
        self.dimension = sum(factor.example.dimension for factor in self._factors.values())
        self._constraint = where and ByName(where, self.entries, "the constraint `where`")
        self._constrained = self._factors.keys() & getattr(self._constraint, "names", ())
        self.allows(self.layout.pack(examples, _EXAMPLES))

    def __repr__(self) -> str:
        entries = ", ".join(f"{name}: {self.describe(name)}" for name in self.entries)
        return f"Prior({entries}{', with a constraint' if self.where else ''})"

    def describe(self, name: str) -> str:
        """One parameter's prior in a few words."""
        entry, factor = self.entries[name], self._factors.get(name)
        if factor is None:
            return f"fixed at {entry}"
        if factor.parents:
            return f"given {', '.join(factor.parents)}"
        if not is_classic(entry):
            plain = type(entry).__repr__ is object.__repr__
            return type(entry).__name__.removesuffix("_frozen") if plain else str(entry)
        with np.printoptions(precision=4, threshold=6):
            arguments = [_brief(value) for value in entry.args]
            arguments += [f"{key}={_brief(value)}" for key, value in entry.kwds.items()]
        return f"{entry.dist.name}({', '.join(arguments)})"

    def sample(self, n: int, rng: Seed = None) -> dict[str, Array]:
        """`n` draws of each random parameter."""
        return self.layout.unpack(self.draw(whole_number(n, "n"), np.random.default_rng(rng)))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """`count` rows of `theta`."""
        if self._constraint is None:
            return self._draw_freely(count, rng)
        return self._until_allowed(count, lambda n: (self._draw_freely(n, rng),))[1]

    def from_normal(self, z: Array) -> Array:
        if not len(z):
            return np.empty((0, self.layout.width))
        values: dict[str, Array] = {}
        for parameter in self.layout.parameters:
            distribution = self._factors[parameter.name].given(values, len(z))
            drawn = distribution.from_normal(z[:, self._coordinates[parameter.name]])
            values[parameter.name] = _checked(drawn, parameter.name, parameter.integer)
        return self.layout.pack(values, len(z))

    def to_normal(self, theta: Array, rng: np.random.Generator) -> Array:
        """`rng` places each discrete value within its interval of z."""
        values = self.layout.unpack(theta)
        z = np.empty((len(theta), self.dimension))
        for name, factor in self._factors.items():
            distribution = factor.given(values, len(theta))
            z[:, self._coordinates[name]] = distribution.to_normal(values[name], rng)
        return z

    def log_density(self, theta: Array, names: Iterable[str]) -> Array:
        """Of the factors `names` and the constraint: the whole density if all are named."""
        values = self.layout.unpack(theta)
        logs = np.where(self.allows(theta), -np.log(self.allowed_share), -np.inf)
        for name in names:
            terms = self._factors[name].given(values, len(theta)).log_density(values[name])
            logs += terms.reshape(len(theta), -1).sum(axis=1)
        return logs

    @property
    def constrained(self) -> bool:
        return self.where is not None

    @cached_property
    def allowed_share(self) -> float:
        """How often free draws meet the constraint, to within a hundredth of itself."""
        if not self.constrained:
            return 1.0
        rng = np.random.default_rng(0)
        places = self._until_allowed(_TRIAL_DRAWS, lambda n: (self._draw_freely(n, rng),))[0]
        return float(len(places) / (places[-1] + 1))

    def allows(self, theta: Array) -> Array:
        """Whether each row meets the constraint."""
        if self._constraint is None or not len(theta):
            return np.ones(len(theta), dtype=bool)
        allowed = self._constraint(self.layout.unpack(theta), self.layout.fixed, len(theta))
        if allowed.dtype != bool:
            raise InputError("the constraint `where` must return True or False")
        return np.asarray(allowed.reshape(len(theta), -1).all(axis=1))

    def completed(self, theta: Array, names: Iterable[str], rng: np.random.Generator) -> Array:
        """Whole rows for draws of `names` alone; the others are drawn from the prior given them.

        Their ancestors are drawn regardless of them, so this is exact only if they have none.
        """
        known = self.layout.subset(names)[0].unpack(theta)
        whole, rows = np.empty((len(theta), self.layout.width)), np.arange(len(theta))
        for _ in range(_ATTEMPTS_PER_DRAW):
            whole[rows] = self._draw_freely(len(rows), rng, {k: v[rows] for k, v in known.items()})
            if not len(rows := rows[~self.allows(whole[rows])]):
                return whole
        raise InputError("the constraint `where` leaves no room for the parameters left out")

    def coordinates(self, name: str) -> slice:
        """The columns of z that belong to a parameter."""
        self.layout.columns(name)
        return self._coordinates[name]

    @property
    def discrete_coordinates(self) -> Array:
        """For each column of z, whether its parameter is discrete."""
        sizes = [own.stop - own.start for own in self._coordinates.values()]
        return np.repeat(np.array([p.discrete for p in self.layout.parameters], bool), sizes)

    def with_ancestors(self, names: Iterable[str]) -> tuple[str, ...]:
        """The named parameters and all that their priors depend on, in the prior's order."""
        needed = set(self.layout.subset(names)[0].names)
        for name in reversed(self._factors):
            if name in needed:
                needed.update(self._factors[name].parents)
        return tuple(name for name in self._factors if name in needed)

    def part(self, names: Iterable[str]) -> "Prior":
        """The prior of the named parameters, with those that it or the constraint depends on."""
        fixed = self.layout.fixed.keys()
        kept = {*self.with_ancestors({*names, *self._constrained} - fixed), *fixed}
        entries = {name: entry for name, entry in self.entries.items() if name in kept}
        return self if len(entries) == len(self.entries) else Prior(entries, where=self.where)

    def marginal(self, label: str) -> Marginal | None:
        """A column's own prior, unless it depends on other parameters or on the constraint."""
        column = self.layout.labels.index(label)
        name = next(n for n in self.layout.names if column < self.layout.columns(n).stop)
        factor = self._factors[name]
        dependent = factor.parents or name in self.with_ancestors(self._constrained)
        if dependent or not isinstance(factor.example, Univariate):
            return None
        return Marginal(factor.example, column - self.layout.columns(name).start)

    def _add_examples(self, name: str, examples: dict[str, Array]) -> Parameter:
        distribution = self._factors[name].given(examples, _EXAMPLES)
        try:
            values = distribution.draw(_EXAMPLES, np.random.default_rng(len(examples)))
        except InputError:
            raise
        except ValueError:
            raise _invalid(name) from None
        # A list of values may hold a fraction that is too rare to be drawn here.
        listed = getattr(getattr(self.entries[name], "dist", self.entries[name]), "xk", ())
        integer = distribution.discrete and not (np.append(values, listed) % 1).any()
        examples[name] = _checked(values, name, integer)
        return Parameter(name, distribution.shape, distribution.discrete, integer)

    def _draw_freely(
        self, count: int, rng: np.random.Generator, known: Mapping[str, Array] | None = None
    ) -> Array:
        values = dict(known or {})
        for parameter in (p for p in self.layout.parameters if p.name not in values):
            drawn = self._factors[parameter.name].given(values, count).draw(count, rng)
            values[parameter.name] = _checked(drawn, parameter.name, parameter.integer)
        return self.layout.pack(values, count)


def _brief(value: Any) -> str:
    return f"{value:.4g}" if np.ndim(value) == 0 else str(np.asarray(value))


def _invalid(name: str) -> InputError:
    return InputError(f"the prior of {name!r} has invalid arguments, such as a scale below zero")


def _checked(values: Array, name: str, integer: bool) -> Array:
    if not all_finite(values):
        raise _invalid(name)
    return values.astype(np.int64) if integer else values
