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
_HARD = 0.08  # How near the nearest values come to an edge, beside how far they stay at times.
_FAR = 1e15
_CENSORED_WIDTH = 1e4


@dataclass(frozen=True)
class Edges:
    """The lower and the upper edge of each position, linear in the inputs and a constant.

    Attributes:
        slopes: (2, positions, inputs + 1), for values less `centres` and over `spreads`.
        softness: (2, positions): the error of each edge, or infinity where there is none.
        steps: Between possible values, in `spreads`, or 0.
        codes: A value that repeats, such as one for "too late", or NaN. It stands for all that
            lies past the others on the side with no edge, an interval that begins at `censored`.
    """

    slopes: Array
    softness: Array
    centres: Array
    spreads: Array
    steps: Array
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
        (centres, steps, censored), spreads, codes = (
            np.zeros((3, n)),
            np.ones(n),
            np.full(n, np.nan),
        )
        for column in columns:
            own = values[:, column]
            distinct, counts = np.unique(own[: 1 + 20_000 // len(column)], return_counts=True)
            many, whole = len(distinct) >= _LEAST_DISTINCT, (distinct == np.rint(distinct)).all()
            if len(distinct) < 3 or not (many or whole):
                continue
            if many and counts.max() > 3 * np.sort(counts)[-2] + 2:
                codes[column] = distinct[counts.argmax()]
            known = own != codes[column]
            own = np.where(known, own, np.median(own[known]))
            centres[column], scale = median_and_mad(own if apart else own.reshape(-1, 1))
            spreads[column] = np.where(scale > 0, scale, 1)
            steps[column] = whole / spreads[column]
            own = _standardised(own, centres[column], spreads[column])
            some = range(0, len(column), 1 + len(column) // _PROBES)
            probes = [slice(k, k + 1) for k in some] if apart else [slice(None)]
            zero, step = (-centres / spreads)[column], steps[column]
            for side, sign in enumerate((1, -1)):
                tried = [(sign * own[:, k], known[:, k], sign * zero[k], step[k]) for k in probes]
                # A false edge does far more harm than a missed one.
                if all(_has_lower_edge(design, *one, len(column)) for one in tried):
                    outer = sign * own - steps[column] / 2
                    edge, softness[side, column] = _lower_edge(design, outer, apart)
                    slopes[side, column] = sign * edge
                    last = (sign * own).max() + steps[column] / 2
                    censored[column] = -last - _CENSORED_WIDTH if side else last
                    if not known.all():
                        break
        found = cls(slopes, softness, centres, spreads, steps, codes, censored)
        return found if found.positions.any() else None

    @property
    def positions(self) -> Array:
        return np.asarray(np.isfinite(self.softness).any(axis=0))

    def intervals(self, values: Array) -> Array:
        """The lower end and the width of each value's interval, along a new last axis."""
        low = _standardised(values, self.centres, self.spreads) - self.steps / 2
        coded = values == self.codes
        widths = np.where(coded, _CENSORED_WIDTH, self.steps)
        return np.stack([np.where(coded, self.censored, low), widths], axis=-1)

    def distances(self, inputs: Array, values: Array) -> Array:
        """Where rows of `values` lie on the network's scale. A code lies where it begins."""
        low, width = np.moveaxis(self.intervals(values), -1, 0)
        middle = low + np.where(low < -_CENSORED_WIDTH / 2, width, self.steps / 2)
        edges = inputs @ self.slopes[..., :-1].mT + self.slopes[:, None, :, -1]
        return np.asarray(stretched(np, middle, edges, self.softness)[0])


def _standardised(values: Array, centres: Array, spreads: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(np.clip((values - centres) / spreads, -_FAR, _FAR))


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


def _has_lower_edge(
    design: Array, values: Array, known: Array, zero: Array, steps: Array, size: int
) -> bool:
    """Whether the lower tail is short or cut off, at a place that moves by as much as `size` values
    could show. Held-out rows decide. Plain logarithms serve an edge at `zero`."""
    held = np.arange(len(values)) < min(len(values) // 2, max(2**16 // values.shape[1], 300))
    slopes, _ = _lower_edge(design[~held], values[~held], apart=False)
    values, known, edges = values[held], known[held], design[held] @ slopes.T
    gaps = values - edges
    nearest = gaps.min(axis=1)
    marks = np.quantile(nearest, [min(np.mean(nearest < 0), _MOST_BEYOND) + 0.03, 0.9])
    hard = marks[0] < _HARD * min(marks[1], 3)  # A wild edge is no yardstick; 3 is in MADs.
    levels = np.clip(np.mean(gaps[known] < 0), 0.005, _MOST_BEYOND) + np.array([0, 0.1, 0.6])
    (tail, bulk), (_, own) = (
        np.diff(np.quantile(x[known], levels)) / np.diff(ndtri(levels)) for x in (gaps, values)
    )
    clear, typical = np.quantile(gaps[known], [min(2 / size, 0.5), 0.5])
    moves = np.median(edges.std(axis=0)) > 0.2 * max(clear, steps.mean())
    away = (values < zero).any() or np.median(np.abs(edges - zero)) > 0.1 * typical
    return bool((hard or tail < _SHORT_TAIL * min(bulk, own)) and moves and away)
