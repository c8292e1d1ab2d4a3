"""The ten tasks of the simulation-based inference benchmark.

Lueckmann, Boelts, Greenberg, Gonçalves and Macke (2021). Each simulator is batched and takes one
vector parameter, `theta`. Three tasks read their constants from LIKEFREE_DATA on first use.
"""

from functools import cache

import numpy as np
from scipy import linalg, stats
from scipy.special import expit

from benchmarks.timing import reference_data


def two_moons(rng, theta):
    angle = rng.uniform(-np.pi / 2, np.pi / 2, len(theta))
    radius = rng.normal(0.1, 0.01, len(theta))
    first = radius * np.cos(angle) + 0.25 - np.abs(theta[:, 0] + theta[:, 1]) / np.sqrt(2)
    second = radius * np.sin(angle) + (theta[:, 1] - theta[:, 0]) / np.sqrt(2)
    return np.column_stack([first, second])


def gaussian_mixture(rng, theta):
    return rng.normal(theta, rng.choice([1.0, 0.1], (len(theta), 1)))


def gaussian_linear(rng, theta):
    return rng.normal(theta, np.sqrt(0.1))


def slcp(rng, theta):
    mean_x, mean_y, root_x, root_y, slant = theta.T[:, :, None]
    sd_x, sd_y = np.sqrt(root_x**4 + 1e-6), np.sqrt(root_y**4 + 1e-6)
    correlation = np.tanh(slant) * (root_x * root_y) ** 2 / (sd_x * sd_y)
    first, second = rng.standard_normal((2, len(theta), 4))
    y = mean_y + sd_y * (correlation * first + np.sqrt(1 - correlation**2) * second)
    return np.stack([mean_x + sd_x * first, y], axis=2).reshape(len(theta), 8)


@cache
def _distractors():
    with np.load(reference_data() / "benchmark" / "slcp_distractors" / "noise.npz") as file:
        return file["loc"], file["root"], file["order"]


def slcp_distractors(rng, theta):
    """slcp's values, shuffled among 92 from a mixture of t distributions that ignores `theta`."""
    centres, roots, order = _distractors()
    noise = rng.standard_normal((len(theta), 92)) / np.sqrt(rng.chisquare(2, (len(theta), 1)) / 2)
    chosen = rng.integers(len(centres), size=len(theta))
    for k in np.unique(chosen):
        noise[chosen == k] = centres[k] + noise[chosen == k] @ roots[k].T
    return np.hstack([slcp(rng, theta), noise])[:, order]


@cache
def _design():
    path = reference_data() / "benchmark" / "bernoulli_glm" / "design.csv"
    return np.loadtxt(path, delimiter=",")


def bernoulli_glm_raw(rng, theta):
    return (rng.random((len(theta), 100)) < expit(theta @ _design().T)).astype(float)


def bernoulli_glm(rng, theta):
    return bernoulli_glm_raw(rng, theta) @ _design()


def _glm_prior():
    """An offset, and nine coefficients whose second differences are small."""
    difference = np.eye(9) - np.eye(9, k=-1)
    root = difference @ difference + np.diag(np.sqrt(np.arange(9) / 9))
    covariance = linalg.block_diag(2, np.linalg.inv(root.T @ root))
    return stats.multivariate_normal(np.zeros(10), covariance)


def _solve(slope, state, interval, steps):
    """The state at ten evenly spaced times, by the classical Runge–Kutta method."""
    path, h = [state], interval / steps
    for _ in range(9):
        for _ in range(steps):
            a = slope(state)
            b = slope(state + h / 2 * a)
            c = slope(state + h / 2 * b)
            state = state + h / 6 * (a + 2 * b + 2 * c + slope(state + h * c))
        path.append(state)
    return np.stack(path, axis=-1)


def sir_path(theta):
    """The infected share. Both equations are solved for logarithms, which keeps them positive."""
    beta, gamma = theta.T

    def slope(logs):
        susceptible, infected = np.exp(logs)
        return np.stack([-beta * infected, beta * susceptible - gamma])

    start = np.log([[1 - 1e-6], [1e-6]]) * np.ones(len(theta))
    return np.exp(_solve(slope, start, 17.0, 24)[1]).clip(0, 1)


def sir(rng, theta):
    return rng.binomial(1000, sir_path(theta)).astype(float)


def lotka_volterra_path(theta):
    """The logarithms of ten prey and then ten predator numbers."""
    alpha, beta, gamma, delta = theta.T

    def slope(logs):
        prey, predators = np.exp(np.minimum(logs, 20))
        return np.stack([alpha - beta * predators, delta * prey - gamma])

    start = np.log([[30.0], [1.0]]) * np.ones(len(theta))
    return np.hstack(_solve(slope, start, 2.1, 30)).clip(np.log(1e-10), np.log(1e4))


def lotka_volterra(rng, theta):
    return rng.lognormal(lotka_volterra_path(theta), 0.1)


TASKS = {
    "two_moons": (two_moons, stats.uniform(np.full(2, -1), 2)),
    "gaussian_mixture": (gaussian_mixture, stats.uniform(np.full(2, -10), 20)),
    "gaussian_linear": (gaussian_linear, stats.norm(np.zeros(10), np.sqrt(0.1))),
    "slcp": (slcp, stats.uniform(np.full(5, -3), 6)),
    "sir": (sir, stats.lognorm(np.array([0.5, 0.2]), scale=np.array([0.4, 0.125]))),
    "lotka_volterra": (lotka_volterra, stats.lognorm(0.5, scale=np.exp([-0.125, -3, -0.125, -3]))),
    "gaussian_linear_uniform": (gaussian_linear, stats.uniform(np.full(10, -1), 2)),
    "bernoulli_glm": (bernoulli_glm, _glm_prior()),
    "bernoulli_glm_raw": (bernoulli_glm_raw, _glm_prior()),
    "slcp_distractors": (slcp_distractors, stats.uniform(np.full(5, -3), 6)),
}
# The best published C2ST at each budget, by any method: from that paper, NPE-PFN (Vetter and
# others, 2025), Simformer (Gloeckler and others, 2024) and GenSBI. Some were read off figures.
BUDGETS = (1000, 10_000, 100_000)
BEST_PUBLISHED = {
    "two_moons": (0.570, 0.513, 0.502),
    "gaussian_mixture": (0.547, 0.511, 0.501),
    "gaussian_linear": (0.538, 0.505, 0.499),
    "slcp": (0.831, 0.620, 0.535),
    "sir": (0.525, 0.513, 0.505),
    "lotka_volterra": (0.619, 0.579, 0.544),
    "gaussian_linear_uniform": (0.555, 0.527, 0.506),
    "bernoulli_glm": (0.634, 0.553, 0.522),
    "bernoulli_glm_raw": (0.775, 0.658, 0.552),
    "slcp_distractors": (0.912, 0.912, 0.766),
}
# These tasks see the same data as another in a different form, and so share its posteriors.
_SAME_POSTERIOR = {"bernoulli_glm_raw": "bernoulli_glm", "slcp_distractors": "slcp"}


def model_of(task):
    import likefree as lf  # The peers' environments use the simulators, and lack likefree.

    simulator, prior = TASKS[task]
    return lf.Model(simulator, {"theta": prior}, batched=True)


def published(task, number):
    """One of the benchmark's observations, and its reference posterior draws."""
    folder = reference_data() / "benchmark"
    observation = folder / task / str(number) / "observation.csv"
    reference = folder / _SAME_POSTERIOR.get(task, task) / str(number) / "reference.csv.gz"
    return tuple(np.loadtxt(path, delimiter=",", skiprows=1) for path in (observation, reference))


def slcp_loglikelihood(theta, observed):
    mean_x, mean_y, root_x, root_y, slant = theta.T[:, :, None]
    sd_x, sd_y = np.sqrt(root_x**4 + 1e-6), np.sqrt(root_y**4 + 1e-6)
    correlation = np.tanh(slant) * (root_x * root_y) ** 2 / (sd_x * sd_y)
    x, y = (observed[::2] - mean_x) / sd_x, (observed[1::2] - mean_y) / sd_y
    rest = 1 - correlation**2
    squares = x * x + (y - correlation * x) ** 2 / rest
    return -(squares / 2 + np.log(sd_x * sd_y * np.sqrt(rest))).sum(axis=1)


def glm_loglikelihood(theta, sums):
    return theta @ sums - np.logaddexp(0, theta @ _design().T).sum(axis=1)


LOGLIKELIHOODS = {
    "bernoulli_glm": glm_loglikelihood,
    "bernoulli_glm_raw": lambda theta, x: glm_loglikelihood(theta, x @ _design()),
    "slcp_distractors": lambda theta, x: slcp_loglikelihood(
        theta, x[np.argsort(_distractors()[2])[:8]]
    ),
    "slcp": slcp_loglikelihood,
    "sir": lambda theta, x: stats.binom.logpmf(x, 1000, sir_path(theta)).sum(axis=1),
    "lotka_volterra": lambda theta, x: -50 * ((np.log(x) - lotka_volterra_path(theta)) ** 2).sum(1),
}


def exact_draws(task, observed, rng, count=10_000):
    """Exact posterior draws for the tasks without LOGLIKELIHOODS, which can be run backwards."""
    zeros = np.zeros((4 * count, np.size(observed)))
    if task == "gaussian_linear":
        return rng.normal(zeros[:count] + observed / 2, np.sqrt(0.05))
    if task == "gaussian_linear_uniform":
        sd = np.sqrt(0.1)
        exact = stats.truncnorm((-1 - observed) / sd, (1 - observed) / sd, observed, sd)
        return exact.rvs((count, 10), random_state=rng)
    if task == "gaussian_mixture":
        draws = gaussian_mixture(rng, zeros + observed)
        return draws[(np.abs(draws) < 10).all(axis=1)][:count]
    gap = np.sqrt(2) * (two_moons(rng, zeros) - observed)
    total = gap[:, 0] * rng.choice([-1, 1], len(gap))
    draws = np.column_stack([total + gap[:, 1], total - gap[:, 1]]) / 2
    return draws[(gap[:, 0] > 0) & (np.abs(draws) < 1).all(axis=1)][:count]
