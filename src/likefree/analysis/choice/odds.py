"""The ratio of two densities at the origin, by a weighted logistic regression."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logsumexp

from likefree.arrays import Array
from likefree.weighted import Weighted, effective_size, normalised

# On the standardised quadratic terms, from all but absent to all but free.
_PENALTIES = (1000.0, 30.0, 1.0, 0.01)
_MOST_VARIANCE = 6.0
_USUAL_BIAS = 0.2
_MOST_CROSSED = 16
_MOST_STEPS = 30


@dataclass(frozen=True)
class Estimate:
    """A logarithm and its Monte Carlo standard error."""

    value: float
    error: float

    def agrees_with(self, noisier: "Estimate", errors: float) -> bool:
        return abs(self.value - noisier.value) <= errors * noisier.error


def local_log_ratio(points: Sequence[Array], log_weights: Sequence[Array]) -> Estimate:
    """log(second density / first density) at the origin, from a weighted sample of each."""
    shares = [normalised(weights) for weights in log_weights]
    sizes = np.array([effective_size(share) for share in shares])
    # Each sample counts as its effective size, however small its weights; the offset undoes that.
    offset = logsumexp(log_weights[1]) - logsumexp(log_weights[0]) - np.log(sizes[1] / sizes[0])
    weights = np.concatenate([size * share for size, share in zip(sizes, shares, strict=True)])
    labels = np.repeat([0.0, 1.0], [len(share) for share in shares])
    design, linear = _terms(points, shares)
    origin, design = design[0], design[1:]

    fits: list[tuple[float, float, float]] = []
    coefficients = np.zeros(len(origin))
    for penalty in _PENALTIES:
        ridge = np.full(len(origin), penalty)
        ridge[: linear + 1], ridge[0] = penalty / 30, 1e-9
        coefficients, loss, inverse = _fit(design, labels, weights, ridge, coefficients)
        scores = design * (weights * (labels - expit(design @ coefficients)))[:, None]
        spread = inverse @ (scores.T @ scores)
        variance = max(origin @ spread @ inverse @ origin, origin @ inverse @ origin)
        if fits and variance > _MOST_VARIANCE:
            break  # The samples hardly overlap, and only the penalty keeps the fit finite.
        # Takeuchi's criterion, which is the leave-one-out loss to first order.
        fits.append((loss + np.trace(spread), origin @ coefficients, variance))
    # A penalty that does well on average may still bias the origin. So the best fit moves towards
    # the freest, as far as their gap and the usual bias stand out from the freest's noise.
    (_, logit, variance), (_, freest, noise) = min(fits), fits[-1]
    bias = (freest - logit) ** 2 + _USUAL_BIAS**2
    share = bias / (bias + noise)
    logit, variance = logit + share * (freest - logit), variance + share * (noise - variance)
    # The odds averaged over the fit's uncertainty (MacKay, 1992), and no surer than the rows allow.
    centre, limit = np.log(sizes[1] / sizes[0]), np.log(sizes.sum()) + 2
    change = np.clip((logit - centre) / np.sqrt(1 + np.pi * variance / 8), -limit, limit)
    return Estimate(float(offset + centre + change), float(np.sqrt(variance)))


def _terms(points: Sequence[Array], shares: Sequence[Array]) -> tuple[Array, int]:
    """The constant, linear and quadratic terms, the origin's first; and how many are linear."""
    weights = np.concatenate([[0], *shares])
    rows = np.vstack([np.zeros(points[0].shape[1]), *points])
    pooled = Weighted(rows, weights)
    variances, axes = np.linalg.eigh(pooled.covariance())
    kept = variances > max(1e-10 * variances.max(), 1e-18)
    white = (rows - pooled.mean()) @ (axes[:, kept] / np.sqrt(variances[kept]))
    if white.shape[1] > _MOST_CROSSED:
        # Products are affordable only along the axes where the two samples differ the most.
        first = Weighted(white[1 : len(shares[0]) + 1], shares[0])
        gap = first.covariance() - np.eye(white.shape[1])
        axes = np.linalg.eigh(gap @ gap + np.outer(first.mean(), first.mean()))[1]
        white = white @ axes[:, ::-1]
    left, right = np.triu_indices(min(white.shape[1], _MOST_CROSSED))
    products = white[:, left] * white[:, right] - (left == right)
    return np.column_stack([np.ones(len(white)), white, products]), white.shape[1]


def _fit(
    design: Array, labels: Array, weights: Array, ridge: Array, start: Array
) -> tuple[Array, float, Array]:
    """Newton's method: the coefficients, their unpenalised loss and the inverse Hessian."""

    def loss_at(coefficients: Array) -> float:
        return float(weights @ np.logaddexp(0, (1 - 2 * labels) * (design @ coefficients)))

    coefficients, loss = start, loss_at(start)
    for _ in range(_MOST_STEPS):
        fitted = expit(design @ coefficients)
        gradient = design.T @ (weights * (fitted - labels)) + ridge * coefficients
        rooted = design * np.sqrt(weights * fitted * (1 - fitted))[:, None]
        inverse = np.linalg.inv(rooted.T @ rooted + np.diag(ridge))
        step = inverse @ gradient
        gain, before = step @ gradient, loss + ridge @ coefficients**2 / 2
        if gain < 0.01:
            break
        for _ in range(_MOST_STEPS):
            loss = loss_at(coefficients - step)
            if loss + ridge @ (coefficients - step) ** 2 / 2 < before:
                break
            step = step / 2
        coefficients = coefficients - step
    return coefficients, loss, inverse
