"""The README's picture: `python examples/readme_figure.py docs/figures/readme.png`."""

import sys

import numpy as np
from matplotlib import pyplot
from scipy import stats

import likefree as lf


def simulator(rng, mu, sigma):
    return rng.normal(mu, sigma, size=100)


def ratio(mu, sigma):
    return mu / sigma


observed = simulator(np.random.default_rng(0), 1.0, 2.0)
model = lf.Model(simulator, {"mu": stats.norm(0, 5), "sigma": stats.uniform(0, 5)})
posterior = lf.infer(model, observed, simulations=20_000, rng=1)

figure, axes = pyplot.subplots(1, 3, figsize=(10, 2.7), layout="constrained")
mu, sigma = np.meshgrid(np.linspace(0.3, 2, 300), np.linspace(1.4, 2.7, 300), indexing="ij")
joint = stats.norm.pdf(mu, 0, 5) * np.exp(
    stats.norm.logpdf(observed[:, None, None], mu, sigma).sum(axis=0)
)
for ax, name, grid, heights in zip(
    axes,
    ("mu", "sigma"),
    (mu[:, 0], sigma[0]),
    (joint.sum(axis=1), joint.sum(axis=0)),
    strict=False,
):
    ax.plot(grid, heights / np.trapezoid(heights, grid), "k:", zorder=4, label="exact")
    posterior.plot(name, ax=ax)
axes[0].get_legend().remove()
lf.integrated_likelihood(posterior, ratio).plot(ax=axes[2])
axes[2].set(xlabel="mu / sigma", xlim=(0.2, 1.35))
for ax in axes:
    ax.spines[["top", "right"]].set_visible(False)
figure.savefig(sys.argv[1], dpi=90)
