"""The likelihood of one quantity, or of a pair, with every other parameter integrated out.

    L(ψ) = ∫ L(ψ, φ) π(φ | ψ) dφ ∝ π(ψ | y) / π(ψ)

(Berger, Liseo and Wolpert, 1999; by ABC, Grazian, 2013). The ratio is fitted in one piece: the
posterior's draws in each cell are compared with the prior's mass there. Bounds, poles and heavy
tails that the two densities share then cancel, where two separate estimates would each fail.
"""

from collections.abc import Sequence

import numpy as np

from likefree.analysis.likelihood.curve import Curve
from likefree.analysis.likelihood.denominator import denominator
from likefree.analysis.likelihood.quantities import Quantities, Support
from likefree.analysis.likelihood.result import Likelihood
from likefree.density import DensityRatio, choose_layout
from likefree.errors import InputError
from likefree.prior import Prior
from likefree.results import Posterior, QuantityLike
from likefree.running import announce

__all__ = ["Likelihood", "Support", "integrated_likelihood"]

_CANDIDATE_WARPS = 12
_LEAST_ESS = 10


def integrated_likelihood(
    posterior: Posterior, quantity: QuantityLike | Sequence[QuantityLike]
) -> Likelihood:
    """The relative likelihood of a parameter, a function of parameters, or a pair of either.

    It runs no simulations, and the same posterior always gives the same curve.
    """
    if not isinstance(posterior, Posterior):
        raise InputError(f"integrated_likelihood needs a Posterior, not {type(posterior).__name__}")
    quantities = Quantities(posterior, quantity)
    if posterior.ess < _LEAST_ESS:
        raise InputError(
            f"a likelihood needs an effective sample size of at least {_LEAST_ESS}, and this "
            f"posterior has {posterior.ess:.1f}; use more simulations or keep more particles"
        )
    rng = np.random.default_rng(0)
    prior = denominator(posterior, quantities, rng)
    layout = choose_layout(prior.sample, prior.measure, prior.atoms, _CANDIDATE_WARPS)
    ratio = DensityRatio(prior.sample, prior.measure, layout)
    curve = Curve(ratio, rng, prior.error, _shape_error(posterior, quantities))
    return announce(Likelihood(curve, quantities.names, prior.supports, prior.sample))


def _shape_error(posterior: Posterior, quantities: Quantities) -> float:
    """The largest among the parameters that the quantities are made from."""
    prior, names = posterior.prior, tuple(quantities.needs) or posterior.names
    names = prior.with_ancestors(names) if isinstance(prior, Prior) else names
    return max(posterior.shape_errors.get(name, 1.0) for name in names)
