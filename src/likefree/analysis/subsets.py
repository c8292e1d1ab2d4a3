"""Part of an ABC posterior's particles, as a posterior."""

from dataclasses import replace

from likefree.arrays import Array
from likefree.results.posterior import Posterior


def subset(posterior: Posterior, rows: Array) -> Posterior:
    """The given rows alone, with the tolerance that they reach."""
    assert posterior.distances is not None
    weights, distances = posterior.weights[rows], posterior.distances[rows]
    return replace(
        posterior,
        theta=posterior.theta[rows],
        weights=weights / weights.sum(),
        summaries=None if posterior.summaries is None else posterior.summaries[rows],
        distances=distances,
        tolerance=float(distances.max()),
        effective_size=posterior.effective_size and posterior.effective_size * weights.sum(),
        trace=None,
    )
