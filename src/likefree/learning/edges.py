"""Ends of a value's range that move with the parameters, as a response time's delay does.

A network finds an edge only roughly, and the few values beside it may hold most of the information.
So edges are fitted first, as extreme expectiles (Newey and Powell, 1987), and the network models
the logarithm of a value's distance from them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from likefree.arrays import Array
from likefree.learning.scaling import median_and_mad

_BEYOND_PER_SLOPE = 3  # How many values an expectile leaves beyond it.
_MOST_BEYOND = 0.06  # Their share.
_LEAST_DISTINCT = 50
_PROBES = 6
_SHORT_TAIL = 0.45  # Of a normal one.
_FAR = 1e15


@dataclass(frozen=True)
class Edges:
    """The lower and the upper edge of each position, linear in the inputs and a constant.

    Attributes:
        slopes: (2, positions, inputs + 1), for values less `centres` and over `spreads`.
        softness: (2, positions): the error of each edge, or infinity where there is none.
        codes: A value that repeats, such as one for "too late", or NaN. It stands for all that
            lies past the other values on the side with no edge. `censored` has where that begins,
            and 1 if it is above or else −1.
    """

    slopes: Array
    softness: Array
    centres: Array
    spreads: Array
    codes: Array
    censored: Array

    @classmethod
    def fit(cls, inputs: Array, values: Array, columns: list[Array], apart: bool) -> "Edges | None":
        """For those `columns` of positions that have any. `apart`, each position gets its own."""
        # An edge is linear only near the centre.
        sizes = np.square(inputs).sum(axis=1)
        inner = sizes <= np.quantile(sizes, 0.8)
        design, values = np.column_stack([inputs, np.ones(len(inputs))])[inner], values[inner]
        if _BEYOND_PER_SLOPE * design.shape[1] > _MOST_BEYOND * len(design):
            return None
        n = values.shape[1]
        slopes, softness = np.zeros((2, n, design.shape[1])), np.full((2, n), np.inf)
        centres, spreads = np.zeros(n), np.ones(n)
        codes, censored = np.full(n, np.nan), np.zeros((2, n))
        for column in columns:
            own = values[:, column]
            distinct, counts = np.unique(own[: 1 + 20_000 // len(column)], return_counts=True)
            if len(distinct) < _LEAST_DISTINCT:
                continue
            if counts.max() > 3 * np.sort(counts)[-2] + 2:
                codes[column] = distinct[counts.argmax()]
            coded = own == codes[column]
            own = np.where(coded, np.median(own[~coded]), own)
            centres[column], scale = median_and_mad(own if apart else own.reshape(-1, 1))
            spreads[column] = np.where(scale > 0, scale, 1)
            own = (own - centres[column]) / spreads[column]
            probes = slice(None, None, 1 + len(column) // _PROBES if apart else 1)
            for side, sign in enumerate((1, -1)):
                edge, _ = _lower_edge(design, sign * own[:, probes], apart)
                some = slice(2**16 // own[:, probes].shape[1]), probes
                fitted, zero = design[some[0]] @ edge.T, -sign * (centres / spreads)[column][probes]
                if _is_edge(sign * own[some], fitted, ~coded[some], len(column), zero):
                    edge, softness[side, column] = _lower_edge(design, sign * own, apart)
                    slopes[side, column] = sign * edge
                    censored[:, column] = sign * np.array([[(sign * own).max()], [1]])
                    if coded.any():
                        break
        found = cls(slopes, softness, centres, spreads, codes, censored)
        return found if found.positions.any() else None

    @property
    def positions(self) -> Array:
        return np.asarray(np.isfinite(self.softness).any(axis=0))

    def intervals(self, values: Array) -> Array:
        """Along a new last axis: each value and 0, or a code's pair from `censored`."""
        with np.errstate(over="ignore"):
            own = np.clip((values - self.centres) / self.spreads, -_FAR, _FAR)
        coded = values == self.codes
        return np.stack([np.where(coded, self.censored[0], own), coded * self.censored[1]], -1)


def stretched(xp: Any, values: Any, edges: Any, softness: Any) -> tuple[Any, Any]:
    """Like the logarithm of the distance from a lower edge, less that from an upper one; and its
    derivative. It stays finite past an edge. `xp` is NumPy or JAX's."""
    total = slope = 0.0
    for edge, error in zip(edges, softness, strict=True):
        gap = xp.clip((values - edge) / error, -_FAR, _FAR)
        root = xp.sqrt(1 + gap * gap)
        total += xp.sign(gap) * xp.log(xp.abs(gap) + root)
        slope += 1 / (root * error)
    return total, slope


def _lower_edge(design: Array, values: Array, apart: bool) -> tuple[Array, Array]:
    """The slopes of each column's edge, or of their common one, and its error."""
    values = values if apart else values.min(axis=1, keepdims=True)
    rows, width = design.shape
    products = (design[:, :, None] * design[:, None]).reshape(rows, -1)
    # At a hard edge, a weight of q² / 2 on the values within leaves the share q beyond.
    least = (_BEYOND_PER_SLOPE * width / rows) ** 2 / 2
    weights = np.ones_like(values)
    for within in [*np.geomspace(0.2, least, 9), *[least] * 4]:
        gram = (weights.T @ products).reshape(-1, width, width) + 0.1 * within * np.eye(width)
        slopes = np.linalg.solve(gram, ((weights * values).T @ design)[..., None])[..., 0]
        gaps = values - design @ slopes.T
        weights = np.where(gaps < 0, 1, within)
    excess = np.maximum(-gaps, 0).sum(axis=0) / np.maximum((gaps < 0).sum(axis=0), 1) + 1e-6
    slopes[:, -1] -= 2 * excess
    return slopes, excess


def _is_edge(values: Array, edges: Array, known: Array, size: int, zero: Array) -> bool:
    """Whether the tail towards `edges` is short, and they lie further from `zero` than a sample of
    `size` values does from them. At zero, plain logarithms serve."""
    gaps = (values - edges)[known]
    levels = max(np.mean(gaps < 0), 0.005) + np.array([0, 0.1, 0.6])
    if levels[0] > _MOST_BEYOND:
        return False
    (tail, bulk), (_, own) = (
        np.diff(np.quantile(x, levels)) / np.diff(ndtri(levels)) for x in (gaps, values[known])
    )
    clear = np.quantile(gaps, min(2 / size, 0.5))
    return bool(tail < _SHORT_TAIL * min(bulk, own) and np.abs(edges - zero).mean() > clear)
