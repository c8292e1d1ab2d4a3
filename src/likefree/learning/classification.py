"""Classifiers, and the ratio of two densities that a classifier gives."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from likefree.arrays import Array
from likefree.learning.estimator import Pairs
from likefree.learning.regression import products
from likefree.learning.scaling import Whitening, median_and_mad
from likefree.weighted import effective_size, moments, normalised

ROWS_PER_TREE = 4000

# On the standardised quadratic terms, from all but absent to all but free.
_PENALTIES = (1000.0, 30.0, 1.0, 0.01)
_MOST_VARIANCE = 6.0
_USUAL_BIAS = 0.2
_MOST_CROSSED = 16
_MOST_STEPS = 30
_MOST_AXES = 10


class Estimate(NamedTuple):
    """A logarithm and its Monte Carlo standard error."""

    value: float
    error: float

    def agrees_with(self, noisier: "Estimate", errors: float) -> bool:
        return abs(self.value - noisier.value) <= errors * noisier.error


def logistic_regression(
    design: Array, labels: Array, weights: Array, ridge: Array, start: Array
) -> tuple[Array, float, Array]:
    """By Newton's method: the coefficients, their unpenalised loss and the inverse Hessian.

    `labels` are 0 or 1, and `ridge` holds each coefficient's penalty.
    """

    def loss_at(coefficients: Array) -> float:
        return float(weights @ np.logaddexp(0, (1 - 2 * labels) * (design @ coefficients)))

    coefficients, loss = start, loss_at(start)
    for _ in range(_MOST_STEPS):
        fitted = expit(design @ coefficients)
        gradient = design.T @ (weights * (fitted - labels)) + ridge * coefficients
        rooted = design * np.sqrt(weights * fitted * (1 - fitted))[:, None]
        inverse = np.linalg.inv(rooted.T @ rooted + np.diag(ridge))
        step, before = inverse @ gradient, loss + ridge @ coefficients**2 / 2
        if step @ gradient < 0.01:
            break
        for _ in range(_MOST_STEPS):
            loss = loss_at(coefficients - step)
            if loss + ridge @ (coefficients - step) ** 2 / 2 < before:
                break
            step = step / 2
        coefficients = coefficients - step
    return coefficients, loss, inverse


def log_density_ratio(points: Sequence[Array], log_weights: Sequence[Array]) -> Estimate:
    """log(second density / first density) at the origin, from a weighted sample of each.

    The logistic regression is quadratic, and so exact if both densities are Gaussian.
    """
    shares = [normalised(weights) for weights in log_weights]
    # Each sample counts as its effective size, however small its weights.
    sizes = np.array([effective_size(share) for share in shares])
    weights = np.concatenate([size * share for size, share in zip(sizes, shares, strict=True)])
    labels = np.repeat([0.0, 1.0], [len(share) for share in shares])
    terms, linear = _quadratic_terms(points, shares)
    origin, design = terms[0], terms[1:]

    fits: list[tuple[float, float, float]] = []
    slopes = np.zeros(len(origin))
    for penalty in _PENALTIES:
        ridge = np.repeat([1e-9, penalty / 30, penalty], [1, linear, len(origin) - linear - 1])
        slopes, loss, inverse = logistic_regression(design, labels, weights, ridge, slopes)
        scores = design * (weights * (labels - expit(design @ slopes)))[:, None]
        spread = inverse @ (scores.T @ scores)
        variance = max(origin @ spread @ inverse @ origin, origin @ inverse @ origin)
        if fits and variance > _MOST_VARIANCE:
            break  # The samples hardly overlap, and only the penalty keeps the fit finite.
        # Takeuchi's criterion, which is the leave-one-out loss to first order.
        fits.append((loss + np.trace(spread), origin @ slopes, variance))
    # A penalty that does well on average may still bias the origin. So the best fit moves towards
    # the freest, as far as their gap and the usual bias stand out from the freest's noise.
    (_, logit, variance), (_, freest, noise) = min(fits), fits[-1]
    bias = (freest - logit) ** 2 + _USUAL_BIAS**2
    share = bias / (bias + noise)
    logit, variance = logit + share * (freest - logit), variance + share * (noise - variance)
    # The odds averaged over the fit's uncertainty (MacKay, 1992), and no surer than the rows allow.
    moderated = (logit - np.log(sizes[1] / sizes[0])) / np.sqrt(1 + np.pi * variance / 8)
    limit = np.log(sizes.sum()) + 2
    value = logsumexp(log_weights[1]) - logsumexp(log_weights[0]) + moderated.clip(-limit, limit)
    return Estimate(float(value), float(np.sqrt(variance)))


def _quadratic_terms(points: Sequence[Array], shares: Sequence[Array]) -> tuple[Array, int]:
    """The constant, linear and quadratic terms, the origin's first; and how many are linear."""
    rows = np.vstack([np.zeros(points[0].shape[1]), *points])
    whitening = Whitening.fit(rows[1:], np.concatenate(shares))
    white = whitening(rows)[:, whitening.variances > 1e-18]
    if white.shape[1] > _MOST_CROSSED:
        # Products are affordable only along the axes where the two samples differ the most.
        mean, covariance = moments(white[1 : len(shares[0]) + 1], shares[0])
        gap = covariance - np.eye(len(mean))
        white = white @ np.linalg.eigh(gap @ gap + np.outer(mean, mean))[1][:, ::-1]
    crossed = white[:, :_MOST_CROSSED]
    centred = products(crossed) - products(np.eye(crossed.shape[1])).sum(
        axis=0
    )  # Less their means.
    return np.column_stack([np.ones(len(white)), white, centred]), white.shape[1]


def forest_probabilities(pairs: Pairs, points: Array, leaf: int, trees: int, seed: int) -> Array:
    """Each class's probability at `points`, by a random forest. `pairs.values` are one-hot.

    It sees the columns with shortened tails, their linear discriminants and principal components.
    """
    from sklearn.ensemble import RandomForestClassifier

    count, (centre, mad) = len(pairs), median_and_mad(pairs.conditions)
    scores = np.arcsinh((np.vstack([pairs.conditions, points]) - centre) / np.where(mad, mad, 1))
    white = Whitening.fit(scores[:count])(scores)
    # Regressing the labels on the columns spans the same axes as Fisher's discriminants.
    discriminants = white @ (white[:count].T @ pairs.values[:, 1:]) / count
    features = np.hstack([scores, discriminants, white[:, -_MOST_AXES:]])
    forest = RandomForestClassifier(
        trees,
        min_samples_leaf=leaf,
        max_samples=min(count, ROWS_PER_TREE),
        random_state=seed % 2**32,
    ).fit(features[:count], pairs.values.argmax(axis=1), pairs.weights / pairs.weights.mean())
    return forest.predict_proba(features[count:]) @ np.eye(pairs.values.shape[1])[forest.classes_]
