"""The cost of the samplers and the runner, in CPU time, beside the fastest peer."""

from functools import partial

import numpy as np
from scipy import stats

import likefree as lf
from benchmarks import problems
from benchmarks.peers import ask
from benchmarks.timing import Row, cpu_seconds, seconds


def each(method, model, observed, simulations, **settings):
    run = partial(method, model, observed, simulations=simulations, rng=1, **settings)
    return cpu_seconds(run) / simulations


def rates(ours, theirs):
    return f"{1 / ours:,.0f} a CPU-second against {1 / theirs:,.0f}"


def microseconds(ours, theirs):
    return f"{ours * 1e6:.3g} µs against {theirs * 1e6:.3g}"


def built_in_models():
    x = lf.stats.rosenblatt.rvs(0.27, size=1000, random_state=5)
    grid = np.linspace(0, 0.5, 501)
    table = [lf.stats.rosenblatt.eigenvalues(100, D).tolist() for D in grid]
    theirs = ask("elfi", "rosenblatt", observed=x.tolist(), grid=grid.tolist(), eigenvalues=table)
    model = lf.models.rosenblatt(x, loc=0, scale=1)
    ours = each(lf.rejection, model, x, 100_000, distance="hellinger")
    job = "Rosenblatt D by Hellinger, n = 1000"
    yield Row(job, "ELFI, 100-term expansion", theirs / ours, 50, microseconds(ours, theirs))

    x = problems.gandk_sample(np.random.default_rng(5), 3, 1, 2, 0.5)
    model = lf.models.gandk(x, **dict.fromkeys("ABgk", stats.uniform(0, 10)))
    theirs = ask("elfi", "gandk", ranks=model.summary.ranks.tolist(), n=len(x))
    ours = each(lf.rejection, model, x, 2_000_000)
    against = "ELFI, the same 13 order statistics by hand"
    yield Row("Built-in g-and-k rejection", against, theirs / ours, 2, rates(ours, theirs))


def batched_simulators():
    def bare(size):
        rng = np.random.default_rng(1)
        for _ in range(400_000 // size):
            problems.ma2_autocovariances(rng, *rng.uniform(-1, 1, (2, size)))

    prior = dict.fromkeys(("first", "second"), stats.uniform(-1, 2))
    model = lf.Model(problems.ma2_series, prior, summary=problems.two_lags, batched=True)
    observed = model.simulator(np.random.default_rng(5), np.array([0.6]), np.array([0.2]))[0]
    ours = each(lf.rejection, model, observed, 400_000)
    theirs = min(cpu_seconds(partial(bare, size)) for size in (250, 1000, 4000)) / 400_000
    detail = f"{rates(ours, theirs)}; ELFI {1 / ask('elfi', 'ma2'):,.0f}"
    yield Row(
        "Rejection, batched MA(2)", "bare NumPy, best batch size", theirs / ours, 0.95, detail
    )

    model = lf.Model(lambda rng, mu: rng.normal(mu), {"mu": stats.norm()}, batched=True)
    ours, theirs = each(lf.rejection, model, 0.5, 4_000_000), ask("elfi", "trivial")
    yield Row("Rejection, trivial batched simulator", "ELFI", theirs / ours, 2, rates(ours, theirs))


def overheads():
    theirs, their_generation = ask("pymc", "trivial", draws=10_000)
    prior = {"mu": stats.uniform(-5, 10)}
    plain = lf.Model(lambda rng, mu: mu, prior)
    for method in (lf.rejection, lf.smc):
        ours = each(method, plain, 0.5, 200_000)
        job = f"A call of a plain simulator in `{method.__name__}`"
        yield Row(job, "PyMC's SMC", theirs / ours, 4, microseconds(ours, theirs))
    batched = lf.Model(lambda rng, mu: rng.normal(mu), prior, batched=True)
    for simulations in (100_000, 1_000_000):
        ours = each(lf.mcmc, batched, 0.5, simulations)
        job = f"A step of `mcmc`, {simulations:,} simulations"
        yield Row(job, "PyMC's SMC", theirs / ours, 10, microseconds(ours, theirs))

    def generation(particles):
        settings = {"particles": particles, "generations": 6, "simulations": 10**8, "rng": 1}
        return cpu_seconds(partial(lf.smc, plain, 0.5, **settings), 2) / 6

    ours, larger = generation(10_000), generation(100_000)
    detail = f"{ours:.3f} s against {their_generation:.2f}, plain simulator"
    yield Row("An SMC generation of 10,000 particles", "PyMC", their_generation / ours, 5, detail)
    against = "ten times the cost of 10,000"
    yield Row("An SMC generation of 100,000", against, 10 * ours / larger, 0.8, f"{larger:.2f} s")


def adjusted_rejection(parameters, summaries, observed):
    return lf.rejection(lf.Table(parameters, summaries), observed, keep=5000).adjust()


def tables():
    for width in (4, 20):
        ours = seconds(partial(adjusted_rejection, *problems.linear_table(10**6, width)))
        theirs = ask("abcpp", "adjusted_rejection", rows=10**6, width=width)
        job = f"Rejection and adjustment, 10⁶ rows of {width} summaries"
        yield Row(job, "abcpp", theirs / ours, 5, f"{ours:.3f} s against {theirs:.2f}")


def measure():
    for group in (built_in_models, batched_simulators, overheads, tables):
        yield from group()
