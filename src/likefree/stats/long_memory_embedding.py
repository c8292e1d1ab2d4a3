"""Stationary Gaussian series by circulant embedding (Davies and Harte), a block of rows at a time.

The embedding is the skew-circulant one, whose frequencies are ωⱼ = π(j + ½)/m for j < m. Its
eigenvalues are one cosine transform of length m, half the work of the usual Fourier transform of
length 2m. They are the spectrum of the autocovariance cut off at lag m, which is nowhere negative
in the two cases that long memory needs:

- the autocovariance is negative at every lag but 0 and sums to zero or more;
- it is convex and decreasing, once its value at lag m is taken off (Pólya's criterion). That
  constant returns as one normal level shared by the whole series.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import fft

from likefree.arrays import Array, finite_array, require_memory, whole_number
from likefree.errors import InputError

BLOCK = 2**16  # Values in a block, so that its working arrays stay in the cache.
WORKING_ARRAYS = 24


def embedding_size(n: int) -> int:
    """A length of at least `n` that transforms quickly."""
    require_memory(8.0 * WORKING_ARRAYS * n, f"a series of {n:,} steps")
    return fft.next_fast_len(n, real=True)


def frequencies(m: int) -> Array:
    return np.pi * (np.arange(m) + 0.5) / m


def embed(autocovariance: Array) -> tuple[Array, Array]:
    """The m eigenvalues and the level's variance for each row of autocovariances at lags 0 to m."""
    level = np.maximum(autocovariance[:, -1:], 0)
    return fft.dct(autocovariance[:, :-1] - level, type=3, overwrite_x=True), level


def synthesise(eigenvalues: Array, level: Array, n: int, rng: np.random.Generator) -> Array:
    """The first `n` values of Σ Aⱼ cos(ωⱼt − φⱼ) plus the level, for each row.

    A Rayleigh amplitude with a uniform phase is a pair of normal coefficients (Box and Muller), at
    a third of their cost. Only the phase is in single precision, where the sine is vectorised.
    """
    m = eigenvalues.shape[1]
    coefficients = np.empty((2, *eigenvalues.shape))
    amplitude = rng.random(out=coefficients[1])
    np.log(np.subtract(1, amplitude, out=amplitude), out=amplitude)
    amplitude *= eigenvalues
    np.sqrt(np.abs(amplitude, out=amplitude), out=amplitude)  # Also mends zeros rounded below zero.
    phase = rng.random(eigenvalues.shape, dtype=np.float32)
    phase *= np.float32(2 * np.pi)
    np.multiply(amplitude, np.cos(phase), out=coefficients[0])
    amplitude *= np.sin(phase, out=phase)
    # sin(ωⱼt) = ±cos(ωⱼ(m − t)), and the coefficients' signs are random: one transform does both.
    cosines, sines = fft.dct(coefficients, overwrite_x=True)
    cosines[:, 1:] += sines[:, :0:-1]
    cosines *= (2 * m) ** -0.5
    cosines += np.sqrt(level) * rng.standard_normal(level.shape)
    return cosines[:, :n]


def in_blocks(function: Callable[[slice], Array], rows: int, length: int, width: int) -> Array:
    """`function` over `rows` rows, as many at once as fit the cache if each works on `length`."""
    require_memory(8.0 * rows * width, f"an array of {rows:,} by {width:,} values")
    result = np.empty((rows, width))
    step = max(2, BLOCK // length)  # SciPy transforms rows in pairs, at little extra cost.
    for start in range(0, rows, step):
        block = slice(start, start + step)
        result[block] = function(block)
    return result


def within(values: Any, name: str, lowest: float, highest: float) -> Array:
    """A parameter as an array, all of it in a closed range."""
    array = finite_array(values, name)
    outside = array[(array < lowest) | (array > highest)]
    if outside.size:
        raise InputError(f"{name} must lie between {lowest:g} and {highest:g}, not {outside[0]:g}")
    return array


def batch_shape(size: Any, n: int, *shapes: tuple[int, ...]) -> tuple[int, ...]:
    """The shape of a batch of series: `size` if given, or else that of the parameters."""
    if size is not None:
        shapes += (tuple(whole_number(count, "size") for count in np.atleast_1d(size).tolist()),)
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        raise InputError(f"the parameters and size have shapes that differ: {shapes}") from None
    if size is not None and shape != shapes[-1]:
        raise InputError(f"parameters of shape {shape} do not fit in size={size}")
    require_memory(8.0 * n * np.prod(shape, dtype=float), f"a batch of shape {(*shape, n)}")
    return shape
