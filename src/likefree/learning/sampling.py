"""Draws from N(0, I) × likelihood^power, for a likelihood that takes many rows at a time."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from likefree.arrays import Array
from likefree.learning.mixture import Fitter, Mixture, blend, log_sum, standard_normal_log_density
from likefree.learning.scaling import median_and_mad
from likefree.weighted import Weighted, effective_size, normalised, systematic_indices

_MOST_STAGES = 60
_MOST_COMPONENTS = 32
_MOST_POINTS_TO_FIT = 3000
_MOST_MOVES = 12
_LEAPFROG_STEPS = 6
_WINDOW = 4


def tempered_smc(
    log_likelihood: Callable[[Array], Array],
    dimension: int,
    power: float,
    particles: int,
    draws: int,
    rng: np.random.Generator,
    stopped: Callable[[], object] = bool,
) -> Array:
    """About `draws` rows, by persistent sampling (Karamanis and Seljak, 2024).

    It is sequential Monte Carlo in which every stage reweights the particles of all before it.
    """
    z = rng.standard_normal((3 * particles, dimension))
    logs, stages, reached = log_likelihood(z), [(0.0, np.log(len(z)))], 0.0
    z, logs = z[logs > -np.inf], logs[logs > -np.inf]
    if len(z) < 2:
        return z

    def log_weights(to: float) -> Array:
        return to * logs - sampled

    for _ in range(_MOST_STAGES):
        sampled = log_sum(np.array([at * logs + offset for at, offset in stages]))
        wanted = 0.6 * min(2 * particles, effective_size(normalised(log_weights(reached))))

        def surplus(to: float, wanted: float = wanted) -> float:
            return effective_size(normalised(log_weights(to))) - wanted

        reached = (
            power if surplus(power) > 0 else brentq(surplus, reached, power, rtol=0.01, xtol=1e-15)
        )
        weights, evidence = normalised(log_weights(reached)), log_sum(log_weights(reached))
        mixture = fit_draws(z, weights, rng)
        rows = systematic_indices(weights, particles, rng)
        new, own = z[rows], logs[rows]
        if reached == power or stopped():
            break
        new, own = _move(log_likelihood, reached, new, own, mixture, 0.7, rng)
        z, logs = np.vstack([z, new]), np.append(logs, own)
        stages.append((reached, np.log(particles) - evidence))
    kept = []
    for sweep in range(max(draws // particles, 1)):
        new, own = _move(log_likelihood, reached, new, own, mixture, 0.7 if sweep < 2 else 0.4, rng)
        kept.append(new)
        if sweep in (0, 2) and draws >= (sweep + 2) * particles:
            mixture = fit_draws(np.vstack(kept), np.ones(particles * len(kept)), rng)
        if stopped():
            break
    return np.vstack(kept)


def fit_draws(
    z: Array, weights: Array, rng: np.random.Generator, most: int = _MOST_COMPONENTS
) -> Mixture:
    """A mixture with as many components as the draws can afford."""
    rows, counts = np.unique(
        systematic_indices(weights, _MOST_POINTS_TO_FIT, rng), return_counts=True
    )
    # Draws that MCMC repeated are worth one.
    _, first, copies = np.unique(z[rows, 0], return_index=True, return_inverse=True)
    fitter, d = Fitter(z[rows[first]], np.bincount(copies, counts)), z.shape[1]
    return fitter.fit(int(np.clip(fitter.size / (2 * (d + 2) * (d / 3 + 2)), 1, most)), 25, rng)


def _move(
    log_likelihood: Callable[[Array], Array],
    power: float,
    z: Array,
    logs: Array,
    mixture: Mixture,
    renewed: float,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Metropolis steps until the share `renewed` of the particles' variance is new.

    The proposals leave a wider `mixture` unchanged. They are draws from it, or else Crank–Nicolson
    steps within a component (Cotter, Roberts, Stuart and White, 2013).
    """
    mixture = blend([mixture.widened(1.15), mixture.widened(4)], np.array([0.92, 0.08]))
    z, logs, angle, old = z.copy(), logs.copy(), 1.0, np.ones(len(z))

    def excess(z: Array, logs: Array) -> Array:
        return power * logs + standard_normal_log_density(z) - mixture.log_density(z)

    current = excess(z, logs)
    for move in range(_MOST_MOVES):
        jump = angle > 0.99 or move % 3 == 0
        proposed = mixture.draw(len(z), rng) if jump else mixture.near(z, angle, rng)
        theirs = log_likelihood(proposed)
        offered = excess(proposed, theirs)
        accepted = offered - current > -rng.standard_exponential(len(z))
        z[accepted], logs[accepted], current[accepted] = (
            x[accepted] for x in (proposed, theirs, offered)
        )
        old[accepted] *= 0 if jump else 1 - angle**2
        if not jump or move == 0:
            angle = min(angle * np.exp(2 * (accepted.mean() - 0.3)), 1.0)
        if old.mean() < 1 - renewed:
            break
    return z, logs


def hamiltonian_mc(
    with_gradient: Callable[[Array], tuple[Array, Array]],
    z: Array,
    power: float,
    warm_up: int,
    length: int,
    rng: np.random.Generator,
    stopped: Callable[[], object] = bool,
) -> Array:
    """`length` draws from each of the chains, one of which that starts at each row of `z`.

    The metric is the geometric mean of the draws' covariance and the inverse covariance of their
    gradients, which is exact for a normal target before the chains have converged.
    """

    def target(z: Array) -> tuple[Array, Array]:
        logs, gradients = with_gradient(z)
        return power * logs + standard_normal_log_density(z), power * gradients - z

    (logs, gradients), (chains, d) = target(z), z.shape
    history, step, root = [(z, gradients)], 0.3 * d**-0.25, np.eye(d)
    for iteration in range(warm_up + length):
        if iteration < warm_up:
            # A chain that lags, or lies far from the others, is stuck where the target is rough.
            lagging = logs < np.median(logs) - 3 * np.sqrt(d) - 5
            centre, spread = median_and_mad(z)
            far = (np.abs(z - centre) / (spread + 1e-300)).max(axis=1)
            lagging |= far > max(8, 2 * np.median(far))
            lagging[np.argmax(logs)] = False
            rows = np.where(
                lagging, rng.choice(np.flatnonzero(~lagging), chains), np.arange(chains)
            )
            z, logs, gradients = z[rows], logs[rows], gradients[rows]
            if iteration % 2 == 0:
                recent = history[-max(_WINDOW, len(history) // 3) :]
                root = _metric(*map(np.vstack, zip(*recent, strict=True)))
        steps = step * rng.uniform(0.4, 1.3, (chains, 1))
        momenta = rng.standard_normal(z.shape)
        before, there, slopes = logs - np.vecdot(momenta, momenta) / 2, z, gradients
        for _ in range(_LEAPFROG_STEPS):
            momenta = momenta + steps / 2 * (slopes @ root)
            there = np.clip(there + steps * (momenta @ root.T), -30, 30)
            theirs, slopes = target(there)
            momenta = momenta + steps / 2 * (slopes @ root)
        with np.errstate(invalid="ignore"):  # From one impossible point to another, it stays.
            change = theirs - np.vecdot(momenta, momenta) / 2 - before
        accepted = change > -rng.standard_exponential(chains)
        z, gradients = (
            np.where(accepted[:, None], *pair) for pair in ((there, z), (slopes, gradients))
        )
        logs = np.where(accepted, theirs, logs)
        history.append((z, gradients))
        if iteration < warm_up:
            step = min(step * np.exp(1.5 * (accepted.mean() - 0.7)), 0.5)
        if stopped():
            break
    return np.vstack([z for z, _ in history[-length:]])


def _metric(z: Array, gradients: Array) -> Array:
    """A root of the geometric mean of Cov(z) and Cov(gradients)⁻¹."""
    # A chain at a steep edge would otherwise decide the covariance alone.
    sizes = np.linalg.norm(gradients - np.median(gradients, axis=0), axis=1)
    weights = np.minimum(2 * np.median(sizes) / (sizes + 1e-300), 1) ** 2
    spread, slope = (Weighted(x, weights).covariance() for x in (z, gradients))
    doubt = min(0.02 * z.shape[1] / len(z), 0.5)
    spread, slope = (m + np.diag(doubt * np.diag(m) + 1e-12) for m in (spread, slope))
    root = np.linalg.cholesky(spread)
    products, axes = np.linalg.eigh(root.T @ slope @ root)
    return root @ axes * np.maximum(products, 1e-12) ** -0.25
