"""Sparse regressions within groups of rows that share their parameters.

Slopes come from differences within groups alone (fixed effects), so however the parameters act,
no regressor can stand in for them. Arrays here have a row for each variable.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from likefree.arrays import Array
from likefree.learning.regression import Ridge, products
from likefree.learning.scaling import Whitening

_MOST_TERMS = 60
_MOST_REGRESSORS = 1500
_LEADING_COMPONENTS = 4
_MOST_PRODUCTS = 10
_MOST_PARAMETERS_TO_MULTIPLY = 8
_CLEAR = 3.5  # Standard errors.


@dataclass(frozen=True)
class Index:
    """A prediction: a few linear components of the regressors, whose slopes vary, and an offset.

    Slope `pairs[0]` varies with `pairs[1]`, which counts the parameters and then the components.
    """

    regressors: Array
    components: Array
    pairs: tuple[Array, Array]
    slopes: Array
    offsets: Array  # One for each group.

    def __call__(self, regressors: Array, rows: Array, parameters: Array, groups: Array) -> Array:
        components = self.components @ regressors[self.regressors[:, None], rows]
        factors = _factors(components, parameters[:, groups])
        return self.slopes @ _terms(components, factors, self.pairs) + self.offsets[groups]


class Design:
    """Standardised `regressors` in the ascending `groups`, each of which has its `parameters`."""

    def __init__(self, regressors: Array, parameters: Array, groups: Array) -> None:
        self.regressors, self.parameters, self.groups = regressors, parameters, groups
        self._present, self._starts, self._sizes = np.unique(
            groups, return_index=True, return_counts=True
        )
        self._freedom = max(len(groups) - len(self._sizes), 1)
        self._own = parameters[:, groups]

    def fit(self, targets: Array) -> Iterator[tuple[Index, Array]]:
        """Each target's index, and its fitted values."""
        centred = self._within(targets)
        kept = np.arange(len(self.regressors))
        if len(kept) > _MOST_REGRESSORS:
            sizes = np.abs(centred.astype(np.float32) @ self.regressors.T)
            kept = np.argsort(np.argsort(np.argsort(-sizes)).min(axis=0))[:_MOST_REGRESSORS]
            rows = self.regressors[kept].astype(float)
            gram = self._gram(rows)
        else:
            rows, gram = self._all
        cross = centred @ rows.T / self._freedom
        for target, own, covariances in zip(targets, centred, cross, strict=True):
            # What is below the rounding of a target is no variation.
            variance = own @ own / self._freedom + 1e-27 * np.mean(target**2) + 1e-300
            chosen, basis, slopes = _select(gram, covariances, variance, self._freedom)
            # Beyond the leading innovations, the rest of the prediction is one component.
            if len(rest := slopes[_LEADING_COMPONENTS:]):
                size = np.linalg.norm(rest)
                basis = np.vstack([basis[: -len(rest)], rest @ basis[-len(rest) :] / size])
                slopes = np.append(slopes[: -len(rest)], size)
            yield self._index(target, kept[chosen], basis, slopes)

    def _index(
        self, target: Array, chosen: Array, basis: Array, slopes: Array
    ) -> tuple[Index, Array]:
        components = basis @ self.regressors[chosen]
        fitted, factors = slopes @ components, _factors(components, self._own)
        scores = self._within(components) * self._within(target - fitted)
        evidence = np.abs(scores @ factors.T) / np.sqrt(scores**2 @ factors.T**2 + 1e-300)
        best = np.argsort(-evidence, axis=None)[: min(np.sum(evidence > _CLEAR), _MOST_PRODUCTS)]
        pairs = np.divmod(best, len(factors))
        if len(best):
            terms = _terms(components, factors, pairs)
            slopes = np.linalg.lstsq(
                self._gram(terms), terms @ self._within(target) / self._freedom, rcond=1e-10
            )[0]
            fitted = slopes @ terms
        white, variances = self._surface
        means = self._means(target - fitted)[:, None]
        offsets = Ridge.fit(white[self._present], variances, means)(white)[:, 0]
        return Index(chosen, basis, pairs, slopes, offsets), fitted + offsets[self.groups]

    @cached_property
    def _surface(self) -> tuple[Array, Array]:
        """Whitened polynomials in the parameters, for every group."""
        z = self.parameters
        few = len(z) <= _MOST_PARAMETERS_TO_MULTIPLY
        terms = np.vstack([z, products(z.T).T, z**3] if few else [z]).T
        whitening = Whitening.fit(terms[self._present])
        return whitening(terms), whitening.variances

    @cached_property
    def _all(self) -> tuple[Array, Array]:
        rows = self.regressors.astype(float)
        return rows, self._gram(rows)

    def _gram(self, rows: Array) -> Array:
        between = self._means(rows) * np.sqrt(self._sizes)
        return np.asarray((rows @ rows.T - between @ between.T) / self._freedom)

    def _means(self, rows: Array) -> Array:
        return np.add.reduceat(rows, self._starts, axis=-1) / self._sizes

    def _within(self, rows: Array) -> Array:
        return rows - np.repeat(self._means(rows), self._sizes, axis=-1)


def _factors(components: Array, parameters: Array) -> Array:
    """What slopes may vary with. Bounded components keep a prediction's growth linear."""
    return np.vstack([parameters, components / (1 + np.abs(components) / 3)])


def _terms(components: Array, factors: Array, pairs: tuple[Array, Array]) -> Array:
    return np.vstack([components, components[pairs[0]] * factors[pairs[1]]])


def _select(gram: Array, cross: Array, variance: float, size: int) -> tuple[Array, Array, Array]:
    """Forward selection, while a term gains more than the best of so many would by chance.

    Returns the chosen regressors, the rows that make them orthonormal, and the slopes on those.
    """
    threshold = (2 * np.log(len(cross) + 1) + 2) / size
    left, cross, floor = np.diag(gram).copy(), cross.copy(), 1e-12 * variance
    factor, chosen, slopes = np.empty((_MOST_TERMS, len(cross))), [], []
    for step in range(min(_MOST_TERMS, size // 20) if len(cross) else 0):
        gains = cross**2 / np.where(left > 1e-10, left, np.inf)
        best = int(np.argmax(gains))
        if gains[best] <= max(threshold * variance, floor):
            break
        root = np.sqrt(left[best])
        factor[step] = (gram[best] - factor[:step, best] @ factor[:step]) / root
        chosen.append(best)
        slopes.append(cross[best] / root)
        cross -= slopes[-1] * factor[step]
        left -= factor[step] ** 2
        variance -= gains[best]
    columns = np.array(chosen, dtype=int)
    return columns, np.linalg.inv(np.tril(factor[: len(chosen), columns].T)), np.array(slopes)
