"""Sums of squares of long-memory series, and the Rosenblatt process that is their limit."""

from typing import Any

import numpy as np

from likefree.arrays import Array, Seed, whole_number
from likefree.errors import InputError
from likefree.stats.long_memory_gaussian import (
    batch_shape,
    embed,
    embedding_size,
    fgn_covariances,
    in_blocks,
    synthesise,
    within,
)

SUBSTEPS = 8
LONGEST_FOR_CUMULANTS = 5000


def rosenblatt_sum(D: Any, n: int, *, size: Any = None, rng: Seed = None) -> Array:
    """Draws of Z = Σ (Yₖ² − 1) over `n` steps, divided by its exact standard deviation.

    Y is fractional Gaussian noise with H = 1 − D/2, whose correlations fall as k⁻ᴰ. As n grows,
    Z tends to `rosenblatt(D)` (Taqqu, 1975); `rosenblatt_sum_cumulants` shows how far it has come.
    """
    D, n = within(D, "D", 0, 0.5), whole_number(n, "n")
    shape = batch_shape(size, 1, D.shape)
    D, m, rng = np.broadcast_to(D, shape).ravel(), embedding_size(n), np.random.default_rng(rng)

    def draw(rows: slice) -> Array:
        covariances = fgn_covariances(1 - D[rows] / 2, m)
        series = synthesise(*embed(covariances), n, rng)
        return ((np.vecdot(series, series) - n) / np.sqrt(_variance(covariances, n)))[:, None]

    return in_blocks(draw, len(D), m, 1).reshape(shape)[()]


def rosenblatt_sum_variance(D: Any, n: int) -> Array:
    """The variance of Σ (Yₖ² − 1) in `rosenblatt_sum` before it is standardised."""
    D, n = within(D, "D", 0, 0.5), whole_number(n, "n")
    H, m = 1 - D.ravel() / 2, embedding_size(n)
    variances = in_blocks(
        lambda rows: _variance(fgn_covariances(H[rows], n), n)[:, None], len(H), m, 1
    )
    return variances.reshape(D.shape)[()]


def rosenblatt_sum_cumulants(D: Any, n: int, order: int = 4) -> Array:
    """The exact cumulants κ₁, …, κ_order of `rosenblatt_sum`, on a last axis added to `D`.

    With λ the eigenvalues of Y's covariance matrix, scaled so that Σλ² = ½, κₖ = (k − 1)! Σ(2λ)ᵏ/2
    for k ≥ 2. They cost n³, so n is limited to 5000.
    """
    from scipy import linalg, special

    D, n, order = within(D, "D", 0, 0.5), whole_number(n, "n"), whole_number(order, "order")
    if n > LONGEST_FOR_CUMULANTS or order > 100:
        raise InputError(
            f"exact cumulants are limited to n ≤ {LONGEST_FOR_CUMULANTS} and order ≤ 100, "
            f"not n = {n} and order = {order}"
        )
    k = np.arange(2, order + 1)
    cumulants = np.zeros((D.size, order))
    for row, covariances in zip(cumulants, fgn_covariances(1 - D.ravel() / 2, n - 1), strict=True):
        eigenvalues = linalg.eigvalsh(linalg.toeplitz(covariances), overwrite_a=True)
        eigenvalues *= np.sqrt(2) / linalg.norm(eigenvalues)
        row[1:] = special.gamma(k) * (eigenvalues ** k[:, None]).sum(axis=1) / 2
    return cumulants.reshape(*D.shape, order)


def rosenblatt_noise(
    H: Any, n: int, *, substeps: int = SUBSTEPS, size: Any = None, rng: Seed = None
) -> Array:
    """`n` unit increments of the Rosenblatt process, for ½ ≤ H ≤ 1 (D = 1 − H).

    The mean is 0, and the autocovariance is exactly that of `fgn(H)`. Each step sums the squares
    of `substeps` values of fractional Gaussian noise, which is the process's quadratic form with
    its kernel averaged over a grid. The detail finer than the grid is a sum of many small terms,
    so noise with its exact covariance and about its skewness stands for it. The squares alone would
    need millions of substeps near H = ½.
    """
    H, n = within(H, "H", 0.5, 1), whole_number(n, "n")
    substeps, shape = whole_number(substeps, "substeps"), batch_shape(size, n, H.shape)
    H, m, rng = np.broadcast_to(H, shape).ravel(), embedding_size(n), np.random.default_rng(rng)
    fine_size = embedding_size(m * substeps)

    def draw(rows: slice) -> Array:
        fine, weight, detail = split_noise(H[rows], m, substeps, fine_size)
        series = synthesise(*embed(fine), n * substeps, rng).reshape(-1, n, substeps)
        squares = np.einsum("ijk,ijk->ij", series, series)
        return weight * (squares - substeps) + _detail(detail, 1 - H[rows], substeps, n, rng)

    return in_blocks(draw, len(H), fine_size, n).reshape(*shape, n)


def rosenblatt_process(
    H: Any, n: int, *, substeps: int = SUBSTEPS, size: Any = None, rng: Seed = None
) -> Array:
    """Paths of the Rosenblatt process at the n + 1 times 0, 1/n, …, 1, with variance t²ᴴ at t.

    The value at time 1 is close to `rosenblatt(1 − H)`. See `rosenblatt_noise` for the method.
    """
    steps = rosenblatt_noise(H, n, substeps=substeps, size=size, rng=rng)
    steps *= float(n) ** -np.asarray(H, float)[..., None]
    return np.insert(np.cumsum(steps, axis=-1, out=steps), 0, 0, axis=-1)


def split_noise(H: Array, lags: int, substeps: int, fine_lags: int) -> tuple[Array, Array, Array]:
    """The autocovariances of the noise to square, the squares' weight, and those of the detail.

    The weight makes the squares alone match fGn's autocovariance at distant lags.
    """
    fine = fgn_covariances((1 + H) / 2, max(fine_lags, (lags + 1) * substeps))
    weight = (np.sqrt(2 * (2 * H - 1) / H) / ((1 + H) * substeps**H))[:, None]
    # Steps k apart share substeps − |j| pairs of values that are k·substeps + j apart.
    squared = (fine[:, : (lags + 1) * substeps] ** 2).reshape(len(H), lags + 1, substeps)
    offsets = np.arange(float(substeps))
    shared, next_step = squared @ (substeps - offsets), squared @ offsets
    shared[:, 1:] += next_step[:, :-1]
    shared[:, 0] = 2 * shared[:, 0] - substeps
    return fine[:, : fine_lags + 1], weight, fgn_covariances(H, lags) - 2 * weight**2 * shared


def _detail(covariances: Array, D: Array, substeps: int, n: int, rng: np.random.Generator) -> Array:
    """Nearly white noise, whose white part is a gamma variable and whose rest is Gaussian.

    A step is Σ λₖ(χ² − 1) with λₖ ∝ kᴰ⁻¹, and a grid of s cells starts to lose the terms at about
    k = s/2. The skewness of those beyond is slight, but it shapes the short left tail.
    """
    eigenvalues, level = embed(covariances)
    white = eigenvalues.min(axis=1, keepdims=True).clip(0)
    noise = synthesise(eigenvalues - white, level, n, rng)
    # 4/skewness², from the integrals of λ² and λ³.
    shape = (substeps * (2 - 3 * D) ** 2 / (4 * np.maximum(1 - 2 * D, 1e-3) ** 3))[:, None]
    return noise + np.sqrt(white / shape) * (rng.standard_gamma(shape, noise.shape) - shape)


def _variance(covariances: Array, n: int) -> Array:
    """2 Σᵢⱼ γ(i − j)² over `n` steps."""
    return 4 * covariances[:, :n] ** 2 @ np.arange(n, 0.0, -1) - 2 * n
