"""SciPy's multivariate distributions, each as a map from independent standard normals."""

from typing import Any

import numpy as np
from scipy import stats

from likefree.arrays import Array
from likefree.errors import InputError
from likefree.prior.univariate import Distribution, Univariate


def multivariate(source: Any) -> Distribution:
    kinds = {
        "multivariate_normal_frozen": _Normal,
        "multivariate_t_frozen": _StudentT,
        "dirichlet_frozen": _Dirichlet,
        "multinomial_frozen": _Multinomial,
        "wishart_frozen": _Wishart,
        "invwishart_frozen": _Wishart,
    }
    return kinds.get(type(source).__name__, _DrawnOnly)(source)


class _DrawnOnly:
    """Any distribution with `rvs`. That is enough for rejection."""

    def __init__(self, source: Any) -> None:
        self.source = source
        example = np.asarray(source.rvs(size=2, random_state=np.random.default_rng(0)))
        self.shape: tuple[int, ...] = example.shape[1:]
        self.discrete = example.dtype.kind in "iub"
        self.dimension = int(example[0].size)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return np.reshape(self.source.rvs(size=count, random_state=rng), (count, *self.shape))

    def from_normal(self, z: Array) -> Array:
        raise self._unsupported()

    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        raise self._unsupported()

    def _unsupported(self) -> InputError:
        family = type(self.source).__name__.removesuffix("_frozen")
        return InputError(
            f"a {family} prior can only be drawn from: use lf.rejection without adjust(), "
            "or build the parameter inside the simulator from simpler ones"
        )


class _Normal(_DrawnOnly):
    def __init__(self, source: Any) -> None:
        super().__init__(source)
        self._centre, spread = self._centre_and_spread()
        # Correlations are factored, not covariances, whose units may differ by many orders.
        scales = np.sqrt(np.diag(spread))
        scales = np.where(scales > 0, scales, 1)
        values, vectors = np.linalg.eigh(spread / np.outer(scales, scales))
        kept = values > 1e-12 * values.max()
        self._root = (vectors[:, kept] * np.sqrt(values[kept])).T * scales
        self._inverse = vectors[:, kept] / np.sqrt(values[kept]) / scales[:, None]
        self.dimension = int(kept.sum())

    def _centre_and_spread(self) -> tuple[Array, Array]:
        return self.source.mean, self.source.cov

    def from_normal(self, z: Array) -> Array:
        return np.reshape(self._centre + z @ self._root, (len(z), *self.shape))

    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        return np.asarray((values.reshape(len(values), -1) - self._centre) @ self._inverse)


class _StudentT(_Normal):
    """Whitened, component i given the earlier ones is t with df + i degrees of freedom."""

    def __init__(self, source: Any) -> None:
        super().__init__(source)
        self._freedom = source.df + np.arange(self.dimension)
        self._steps = Univariate(stats.t(self._freedom))

    def _centre_and_spread(self) -> tuple[Array, Array]:
        return self.source.loc, self.source.shape

    def from_normal(self, z: Array) -> Array:
        steps = self._steps.from_normal(z) / np.sqrt(self._freedom)
        growth = 1 + steps**2
        squares_before = self.source.df * np.cumprod(growth, axis=1) / growth
        return super().from_normal(steps * np.sqrt(squares_before))

    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        white = super().to_normal(values, rng)
        squares_before = self.source.df + np.cumsum(white**2, axis=1) - white**2
        return self._steps.to_normal(white * np.sqrt(self._freedom / squares_before), rng)


def _sums_from_here(values: Array) -> Array:
    return np.cumsum(values[..., ::-1], axis=-1)[..., ::-1]


class _Dirichlet(_DrawnOnly):
    """Stick breaking: each component's share of what is left is an independent beta."""

    def __init__(self, source: Any) -> None:
        super().__init__(source)
        self.dimension -= 1
        self._shares = Univariate(stats.beta(source.alpha[:-1], _sums_from_here(source.alpha)[1:]))

    def from_normal(self, z: Array) -> Array:
        shares = self._shares.from_normal(z)
        values = np.column_stack([shares, np.ones(len(z))])
        values[:, 1:] *= np.cumprod(1 - shares, axis=1)
        return values

    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        left = np.maximum(_sums_from_here(values), np.finfo(float).tiny)
        return self._shares.to_normal((values / left)[:, :-1], rng)


class _Multinomial(_DrawnOnly):
    """Each count is binomial in the trials that are left."""

    def __init__(self, source: Any) -> None:
        super().__init__(source)
        self.dimension -= 1
        self._chances = (source.p / np.maximum(_sums_from_here(source.p), 1e-300))[:-1]

    def from_normal(self, z: Array) -> Array:
        counts, left = [], np.full(len(z), self.source.n)
        for scores, chance in zip(z.T, self._chances, strict=True):
            counts.append(Univariate(stats.binom(left, chance), ()).from_normal(scores))
            left = left - counts[-1].astype(int)
        return np.column_stack([*counts, left])

    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        steps = stats.binom(_sums_from_here(values)[:, :-1].astype(int), self._chances)
        return Univariate(steps, (self.dimension,)).to_normal(values[:, :-1], rng)


class _Wishart(_DrawnOnly):
    """Bartlett's decomposition: chi variables on a triangle's diagonal, and normals below it."""

    def __init__(self, source: Any) -> None:
        super().__init__(source)
        self._inverted = type(source).__name__.startswith("inv")
        self._order = order = len(source.scale)
        self._root = np.linalg.cholesky(self._uninverted(source.scale))
        self._diagonal = Univariate(stats.chi(source.df - np.arange(order)))
        self._below = np.tril_indices(order, -1)
        self.dimension = order * (order + 1) // 2

    def _uninverted(self, matrices: Array) -> Array:
        return np.linalg.inv(matrices) if self._inverted else matrices

    def from_normal(self, z: Array) -> Array:
        triangle = self._diagonal.from_normal(z[:, : self._order])[:, None] * np.eye(self._order)
        triangle[:, *self._below] = z[:, self._order :]
        factor = self._uninverted(self._root @ triangle)
        if self._inverted:
            factor = factor.transpose(0, 2, 1)
        return np.reshape(factor @ factor.transpose(0, 2, 1), (len(z), *self.shape))

    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        matrices = self._uninverted(values.reshape(-1, self._order, self._order))
        triangle = np.linalg.solve(self._root, np.linalg.cholesky(matrices))
        diagonal = self._diagonal.to_normal(np.diagonal(triangle, axis1=1, axis2=2), rng)
        return np.column_stack([diagonal, triangle[:, *self._below]])
