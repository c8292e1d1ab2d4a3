"""Series with hidden states, and the exact distribution of what was not observed.

Each case has a batched simulator, and a smoother for given draws of the parameters.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy import stats

from benchmarks.suite.problems.hidden_states import PUPILS, next_day


def autoregression(rng, steps, phi, step, noise):
    state = rng.normal(size=(steps, len(phi))) * step
    for t in range(1, steps):
        state[t] += phi * state[t - 1]
    return {"state": state.T, "y": rng.normal(state, noise).T}


def kalman_smoother(y, phi, step, noise):
    """For each draw: the log-likelihood, and each state's mean and variance (draws, steps)."""
    means, variances = np.zeros((2, len(y) + 1, len(phi)))
    total = 0
    for t, value in enumerate(y, 1):
        mean, variance = phi * means[t - 1], phi**2 * variances[t - 1] + step**2
        if not np.isnan(value):
            total = total + stats.norm.logpdf(value, mean, np.sqrt(variance + noise**2))
            gain = variance / (variance + noise**2)
            mean, variance = mean + gain * (value - mean), (1 - gain) * variance
        means[t], variances[t] = mean, variance
    for t in range(len(y) - 1, 0, -1):
        ahead = phi**2 * variances[t] + step**2
        gain = phi * variances[t] / ahead
        means[t] += gain * (means[t + 1] - phi * means[t])
        variances[t] += gain**2 * (variances[t + 1] - ahead)
    return total, means[1:].T, variances[1:].T


def kalman_moments(y, phi, step, noise):
    """Means and sds of the states and of the values, over all the draws."""
    _, means, variances = kalman_smoother(y, phi, step, noise)
    mean, variance = means.mean(axis=0), variances.mean(axis=0) + means.var(axis=0)
    return {"state": (mean, variance**0.5), "y": (mean, (variance + np.mean(noise**2)) ** 0.5)}


def school(rng, beta, gamma, rho, k):
    susceptible, infected, days = PUPILS - 1, np.ones(len(beta), int), []
    for _ in range(14):
        susceptible, infected = next_day(rng, susceptible, infected, beta, gamma)
        reports = rng.negative_binomial(k, k / (k + rho * infected + 0.1))
        days.append([infected, reports, susceptible])
    return dict(zip(("infected", "reports", "susceptible"), np.moveaxis(days, 0, -1), strict=True))


def particle_smoother(rng, reports, beta, gamma, rho, k, particles=400, kept=20):
    """`kept` whole paths for each draw, from the genealogy of a bootstrap filter."""
    beta, gamma, rho, k = (np.repeat(x, particles) for x in (beta, gamma, rho, k))
    infected, days, parents = np.ones(len(beta), int), [], []
    susceptible, rows = PUPILS - infected, np.arange(len(beta) // particles)[:, None]
    for report in reports:
        susceptible, infected = next_day(rng, susceptible, infected, beta, gamma)
        chance, chosen = k / (k + rho * infected + 0.1), np.arange(len(beta))
        days.append(np.array([infected, rng.negative_binomial(k, chance), susceptible]))
        if not np.isnan(report):
            logs = (k * np.log(chance) + report * np.log1p(-chance)).reshape(len(rows), -1)
            sums = np.exp(logs - logs.max(axis=1, keepdims=True)).cumsum(axis=1)
            points = rows + (np.arange(particles) + rng.random(rows.shape)) / particles
            chosen = np.searchsorted((rows + sums / sums[:, -1:]).ravel(), points.ravel())
            days[-1][1] = report
        susceptible, infected = susceptible[chosen], infected[chosen]
        parents.append(chosen)
    line, paths = (rows * particles + rng.integers(particles, size=(len(rows), kept))).ravel(), []
    for day, chosen in zip(days[::-1], parents[::-1], strict=True):
        paths.append(day[:, (line := chosen[line])])
    names = ("infected", "reports", "susceptible")
    return dict(zip(names, np.moveaxis(paths[::-1], 0, -1), strict=True))


def volatility(rng, steps, mu, phi, sigma):
    state = rng.normal(size=(steps, len(phi))) * sigma
    state[0] /= np.sqrt(1 - phi**2)
    for t in range(1, steps):
        state[t] += phi * state[t - 1]
    return {"state": (mu + state).T, "y": rng.normal(0, np.exp((mu + state) / 2)).T}


def volatility_chain(y, mu, phi, sigma):
    """The log variance on a grid, whose step is no more than an innovation's sd."""
    spread, step = sigma / np.sqrt(1 - phi**2), min(sigma, 0.5)
    h = np.arange(-5.5 * spread, 5.5 * spread + step, step)
    moves = np.exp(-(((h - phi * h[:, None]) / sigma) ** 2) / 2) + 1e-100
    logs = -np.minimum(np.outer(y**2, np.exp(-mu - h)) + mu + h, 400) / 2
    return Chain(mu + h, np.exp(-((h / spread) ** 2) / 2), moves, logs, 0 * h, np.exp(mu + h))


def regimes(rng, steps, start, stop, quiet, extra):
    active = np.zeros((steps + 1, len(start)), int)
    for t, uniform in enumerate(rng.random((steps, len(start)))):
        active[t + 1] = np.where(active[t], uniform > stop, uniform < start)
    return {"state": active[1:].T, "y": rng.poisson(quiet + extra * active[1:]).T}


def regimes_chain(y, start, stop, quiet, extra):
    moves, rates = np.array([[1 - start, start], [stop, 1 - stop]]), np.array([0, extra]) + quiet
    return Chain(np.arange(2.0), moves[0], moves, np.outer(y, np.log(rates)) - rates, rates, rates)


@dataclass
class Chain:
    """A hidden Markov chain, with the data's log densities (steps, states), which are NaN at gaps.

    `means` and `variances` are those of a value in each state.
    """

    states: np.ndarray
    first: np.ndarray
    moves: np.ndarray
    logs: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    def filtered(self):
        """The log-likelihood, and the states' chances given the data so far."""
        self.moves = self.moves / self.moves.sum(axis=1, keepdims=True)
        return forward(self.first / self.first.sum(), self.moves, np.exp(np.nan_to_num(self.logs)))

    def moments(self):
        """The first two of the state and of the value at each step, given all the data."""
        chances = backward(self.filtered()[1], self.moves)
        powers = [[self.states, self.means], [self.states**2, self.variances + self.means**2]]
        return np.array(powers) @ chances.T


@njit(cache=True)
def forward(ahead, moves, densities):
    total, chances = 0.0, np.empty_like(densities)
    for t in range(len(densities)):
        joint = ahead * densities[t]
        total, chances[t] = total + np.log(joint.sum()), joint / joint.sum()
        ahead = chances[t] @ moves
    return total, chances


@njit(cache=True)
def backward(chances, moves):
    for t in range(len(chances) - 2, -1, -1):
        chances[t] *= moves @ (chances[t + 1] / (chances[t] @ moves))
    return chances


def chain_moments(chain, y, theta):
    """As `kalman_moments`, by the forward and backward recursions."""
    means, squares = np.mean([chain(y, *row).moments() for row in theta], axis=0)
    sds = np.sqrt(np.maximum(squares - means**2, 0))
    return {"state": (means[0], sds[0]), "y": (means[1], sds[1])}
