"""Increasing changes of coordinate, to make a log density or log likelihood nearly a parabola."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special

from likefree.arrays import Array


class Warp(Protocol):
    def forward(self, x: Array) -> Array: ...

    def inverse(self, t: Array) -> Array: ...


@dataclass(frozen=True)
class Linear:
    centre: float = 0.0
    scale: float = 1.0

    def forward(self, x: Array) -> Array:
        return (x - self.centre) / self.scale

    def inverse(self, t: Array) -> Array:
        return self.centre + self.scale * t


@dataclass(frozen=True)
class Arcsinh:
    """Linear near the centre and logarithmic far from it: for heavy tails."""

    centre: float
    scale: float

    def forward(self, x: Array) -> Array:
        return np.arcsinh((x - self.centre) / self.scale)

    def inverse(self, t: Array) -> Array:
        return self.centre + self.scale * np.sinh(t)


@dataclass(frozen=True)
class BoxCox:
    """A power of the shifted distance from a bound. A negative power makes infinity a point."""

    bound: float
    direction: int
    shift: float
    scale: float
    power: float

    def forward(self, x: Array) -> Array:
        distance = self.direction * (x - self.bound) + self.shift
        return self.direction * special.boxcox(distance / self.scale, self.power)

    def inverse(self, t: Array) -> Array:
        distance = self.scale * special.inv_boxcox(self.direction * t, self.power)
        return self.bound + self.direction * (distance - self.shift)


@dataclass(frozen=True)
class Logit:
    lower: float
    upper: float

    def forward(self, x: Array) -> Array:
        return np.log(x - self.lower) - np.log(self.upper - x)

    def inverse(self, t: Array) -> Array:
        return self.lower + (self.upper - self.lower) * special.expit(t)


def candidates(quantiles: Array, bounds: tuple[float, float]) -> Iterator[Warp]:
    """Warps that suit a sample with these distinct, sorted quantiles; the plainest comes first."""
    marks = np.quantile(quantiles, [0, 0.3, 0.5, 0.7, 1])
    centre, scale = marks[2], marks[3] - marks[1]
    yield Linear(centre, scale)
    for factor in (0.1, 0.5, 2):
        yield from (Arcsinh(mark, factor * scale) for mark in marks[::2])
    shifts = []
    for bound, direction in zip(bounds, (1, -1), strict=True):
        if np.isfinite(bound):
            distances = np.sort(direction * (marks - bound))
            least = max(distances[0] / 100, 4 * np.spacing(abs(bound)), 1e-290)
            shifts.append(least)
            for shift in (least, *distances[1:], 5 * distances[-1]):
                for power in (0, 0.5, -1):
                    yield BoxCox(bound, direction, shift, distances[2] + shift, power)
    if len(shifts) == 2:
        yield Logit(bounds[0] - shifts[0], bounds[1] + shifts[1])


def straightest(
    edges: Array, middles: Array, counts: Array, mass: Array, bounds: tuple[float, float]
) -> Warp:
    """The warp in which log(counts / mass), over a few bins, is nearest to a parabola."""
    warps = list(candidates(edges, bounds))
    usable = (counts > 0) & (mass > 0)
    root = np.sqrt(counts[usable])
    response = root * (np.log(counts[usable]) - np.log(mass[usable]))

    def misfit(warp: Warp) -> float:
        t, knots = warp.forward(middles[usable]), warp.forward(edges)
        gaps = np.diff(knots)
        if not (np.isfinite(knots).all() and (gaps > 0).all()):
            return np.inf
        design = root[:, None] * np.vander((t - knots[0]) / gaps.sum(), 3)
        residuals = response - design @ np.linalg.lstsq(design, response)[0]
        return float(residuals @ residuals)

    if usable.sum() < 5:
        return warps[0]
    with np.errstate(all="ignore"):
        misfits = np.array([misfit(warp) for warp in warps])
    misfits[0] -= 2  # Akaike's price of the parameter that the others have.
    return warps[int(np.argmin(misfits))]
