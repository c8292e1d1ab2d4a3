"""ELFI, with vectorised simulators, NumPy's newer generator, and its best batch size."""

import time
from functools import partial

import elfi
import numpy as np
from scipy.special import ndtr

from benchmarks import problems
from benchmarks.timing import cpu_seconds


def _distance_node(simulate, priors, observed, distance="euclidean"):
    """`simulate(rng, *columns)` returns a batch of summaries."""
    model = elfi.ElfiModel()
    nodes = [elfi.Prior(*prior, model=model, name=f"p{i}") for i, prior in enumerate(priors)]

    def simulator(*columns, batch_size, random_state):
        return simulate(np.random.default_rng(random_state.randint(2**31)), *columns)

    node = elfi.Simulator(simulator, *nodes, observed=np.atleast_2d(observed), name="simulator")
    if distance == "adaptive":
        return elfi.AdaptiveDistance(node, name="distance")
    return elfi.Distance(distance, node, name="distance")


def _rejection_seconds(node, simulations, batch_sizes):
    def run(size):
        elfi.Rejection(node, batch_size=size, seed=1).sample(100, n_sim=simulations, bar=False)

    return min(cpu_seconds(partial(run, size), 2) for size in batch_sizes) / simulations


def trivial():
    node = _distance_node(lambda rng, mu: rng.normal(mu)[:, None], [("norm", 0, 1)], [0.5])
    return _rejection_seconds(node, 4_000_000, (10_000, 50_000, 200_000))


def ma2():
    node = _distance_node(problems.ma2_autocovariances, [("uniform", -1, 2)] * 2, [0.7, 0.2])
    return _rejection_seconds(node, 200_000, (500, 2000, 10_000))


def gandk(ranks, n):
    gaps, middle = np.diff(ranks, prepend=0, append=n + 1), len(ranks) // 2

    def simulate(rng, *columns):
        x = problems.gandk_order_statistics(rng, np.column_stack(columns), gaps)
        logs = np.log(np.diff(x))
        spread = (logs[:, middle - 1] + logs[:, middle]) / 2
        return np.column_stack(
            [x[:, middle], spread, np.delete(logs, middle - 1, 1) - spread[:, None]]
        )

    node = _distance_node(simulate, [("uniform", 0, 10)] * 4, np.zeros(len(ranks)))
    return _rejection_seconds(node, 500_000, (2000, 10_000, 50_000))


def rosenblatt(observed, grid, eigenvalues):
    """Seconds for each simulation, with eigenvalues looked up in a ready table."""
    grid, eigenvalues = np.array(grid), np.array(eigenvalues)
    edges = np.quantile(observed, ndtr(np.linspace(-2.5, 2.5, 31)))

    def root_shares(sample):
        return np.sqrt(np.bincount(np.searchsorted(edges, sample), minlength=32) / len(sample))

    def one(rng, weights):
        squares = rng.standard_normal((1000, 100)) ** 2
        rest = np.sqrt(max(1 - 2 * weights @ weights, 0))
        return root_shares(squares @ weights - weights.sum() + rest * rng.standard_normal(1000))

    def simulate(rng, D):
        return np.array([one(rng, weights) for weights in eigenvalues[np.searchsorted(grid, D)]])

    node = _distance_node(simulate, [("uniform", 0, 0.5)], root_shares(observed))
    return _rejection_seconds(node, 2000, (500,))


def ladder(task, observed, rounds):
    """Populations after more and more rounds of its two SMC samplers, with the CPU time of each."""
    simulator, width, lower, upper = problems.TO_ACCURACY[task]
    steps = []
    for distance in ("euclidean", "adaptive"):
        node = _distance_node(
            lambda rng, *columns: simulator(rng, np.column_stack(columns)),
            [("uniform", lower, upper - lower)] * width,
            observed,
            distance,
        )
        adaptive = distance == "adaptive"
        sampler = (elfi.AdaptiveDistanceSMC if adaptive else elfi.SMC)(
            node, batch_size=5000, seed=1
        )
        settings = {"rounds": 1, "quantile": 0.2} if adaptive else {"quantiles": [0.2]}
        spent = 0
        for _ in range(rounds):
            start = time.process_time()
            result = sampler.sample(1000, **settings, bar=False)
            spent += time.process_time() - start
            steps.append((spent, result.n_sim, result.samples_array, result.weights))
            if spent > 15:
                break
    return steps


def bolfi(task, observed, simulations, seed):
    """The means and sds of its posterior, and the CPU time of its fit.

    The settings are its tutorial's. Two things are given free: a scale for each summary, and the
    posterior's moments, which come from importance sampling in place of its far slower chains.
    """
    simulator, lower, upper, _ = problems.SMALL_BUDGET[task]
    rng = np.random.default_rng(seed)
    points = rng.uniform(lower, upper, (100_000, len(lower)))
    scale = simulator(rng, points[:2000]).std(axis=0)
    node = _distance_node(
        lambda rng, *columns: simulator(rng, np.column_stack(columns)) / scale,
        [("uniform", a, b - a) for a, b in zip(lower, upper, strict=True)],
        observed / scale,
    )
    bounds = {f"p{i}": ends for i, ends in enumerate(zip(lower, upper, strict=True))}
    start = time.process_time()
    method = elfi.BOLFI(
        elfi.Operation(np.log, node),
        batch_size=1,
        initial_evidence=20,
        update_interval=10,
        bounds=bounds,
        acq_noise_var=0.1,
        seed=seed,
    )
    posterior = method.fit(n_evidence=simulations, bar=False)
    seconds = time.process_time() - start
    weights = np.concatenate([posterior.pdf(some) for some in np.split(points, 20)])
    mean = np.average(points, 0, weights)
    return mean, np.sqrt(np.average((points - mean) ** 2, 0, weights)), seconds
