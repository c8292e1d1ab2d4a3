"""Independent rows that mix discrete and continuous values."""

import numpy as np
from scipy import stats
from scipy.special import expit

from benchmarks.suite.problem import Problem, between, normal_terms


def patients(rng, prevalence, shift, sigma, base, slope):
    """Whether each is ill, a marker that illness shifts, and visits that follow the marker."""
    ill = rng.random(200) < prevalence
    marker = rng.normal(shift * ill, sigma)
    return np.column_stack([ill, marker, rng.poisson(base * expit(slope * marker))])


def patients_terms(rows, prevalence, shift, sigma, base, slope):
    ill, marker, visits = rows.T
    rate = base * expit(slope * marker)
    status = np.where(ill, np.log(prevalence), np.log1p(-prevalence))
    return status + normal_terms(marker, shift * ill, sigma) + visits * np.log(rate) - rate


MIXED_ROWS = Problem(
    "mixed_rows",
    "rows",
    {"prevalence": between(0, 1), "shift": stats.norm(0, 2), "sigma": between(0.2, 3)}
    | {"base": between(0.5, 15), "slope": between(-2, 2)},
    patients,
    {"prevalence": 0.3, "shift": 1.5, "sigma": 1, "base": 6, "slope": 0.8},
    patients_terms,
)


def follow_up(rng, shape, scale):
    death, dropout = scale * rng.weibull(shape, 250), rng.uniform(0, 10, 250)
    return {"time": np.minimum(death, dropout), "died": death < dropout}


def follow_up_terms(data, shape, scale):
    hazard = (data["time"] / scale) ** shape
    return data["died"] * np.log(shape * hazard) - hazard


SURVIVAL = Problem(
    "survival",
    "rows",
    {"shape": between(0.3, 4), "scale": between(1, 15)},
    follow_up,
    {"shape": 1.5, "scale": 5},
    follow_up_terms,
)

# Brownian motion with drift v starts at wa between 0 and a. The density of the time at which it
# leaves is a sine series, here in the time u = t / a².
DEADLINE, TOO_LATE = 2.0, -999.0
WAVES = np.pi * np.arange(1, 31)
# Fewer than one in a million leave before the first of these times.
GRID = np.geomspace(0.003, DEADLINE / 0.5**2, 500)
MIDDLES = (GRID[1:] + GRID[:-1]) / 2
DECAY = WAVES[:, None] * np.exp(-np.outer(WAVES**2, MIDDLES) / 2) * np.diff(GRID)


def diffusion_trials(rng, v, a, w, delay):
    """Response times, negative for the lower boundary, by inverting their distribution function."""
    starts, drifts = np.array([[w], [1 - w]]), np.array([[v], [-v]]) * a
    masses = np.sin(starts * WAVES) @ DECAY * np.exp(-drifts * starts - (v * a) ** 2 * MIDDLES / 2)
    cumulative = np.append(0, masses.clip(0).cumsum())
    cell = np.interp(rng.random(300), cumulative, np.arange(len(cumulative)))
    upper = cell > len(MIDDLES)
    time = delay + a**2 * np.interp(cell - upper * len(MIDDLES), np.arange(len(GRID)), GRID)
    return np.where(time > DEADLINE, TOO_LATE, np.where(upper, 1, -1) * time)


def diffusion_loglikelihood(x, v, a, w, delay):
    answered = x[x != TOO_LATE]
    time = np.abs(answered) - delay
    u = time.clip(1e-4) / a**2
    start, drift = np.where(answered > 0, 1 - w, w), np.where(answered > 0, -v, v) * a
    # The method of images converges fast at short times, and the sine series at long ones.
    images = sum((start + k) * np.exp(-((start + k) ** 2) / (2 * u)) for k in (-2, 0, 2))
    sines = sum(k * np.sin(k * start) * np.exp(-(k**2) * u / 2) for k in WAVES[:2])
    density = np.where(u < 0.35, images / np.sqrt(2 * np.pi * u**3), sines) / a**2
    terms = np.log(density) - drift * start - drift**2 * u / 2
    rates = (WAVES**2 + (v * a) ** 2) / 2
    sides = np.sin(WAVES * w) * np.exp(-v * a * w) + np.sin(WAVES * (1 - w)) * np.exp(
        v * a * (1 - w)
    )
    late = (WAVES * sides * np.exp(-rates * (DEADLINE - delay) / a**2) / rates).sum(axis=1)
    total = terms.sum(axis=1) + (len(x) - len(answered)) * np.log(late)
    return np.where((time > 0).all(axis=1), total, -np.inf)


DIFFUSION_TRIALS = Problem(
    "diffusion_trials",
    "rows",
    {"v": between(-2, 2), "a": between(0.5, 2), "w": between(0.3, 0.7), "delay": between(0.2, 1.8)},
    diffusion_trials,
    {"v": 0.5, "a": 1.8, "w": 0.45, "delay": 0.9},
    diffusion_loglikelihood,
)


def before_and_after(rng, change, sigma, rho):
    """Sixty pairs as one flat vector: all the first values, then all the second."""
    before, new = rng.normal(0, sigma, (2, 60))
    return np.concatenate([before, change + rho * before + np.sqrt(1 - rho**2) * new])


def before_and_after_terms(x, change, sigma, rho):
    before, after = np.split(x, 2)
    given = normal_terms(after, change + rho * before, sigma * np.sqrt(1 - rho**2))
    return normal_terms(before, 0, sigma) + given


STACKED_PAIRS = Problem(
    "stacked_pairs",
    "rows",
    {"change": stats.norm(0, 2), "sigma": between(0.2, 3), "rho": between(-0.95, 0.95)},
    before_and_after,
    {"change": 0.5, "sigma": 1.2, "rho": 0.7},
    before_and_after_terms,
)
