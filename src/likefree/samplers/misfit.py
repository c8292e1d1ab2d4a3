"""The errors of a posterior's shape, from the misfit that its simulations show."""

import numpy as np

from likefree.arrays import Array
from likefree.prior import Prior, PriorDraws


def shape_errors(prior: Prior | PriorDraws, dispersions: Array) -> dict[str, float]:
    """For each parameter, from the squared misfit of each coordinate of z in units of its noise.

    A misfit cannot be told from noise of its size, so the two add up.
    """
    return {
        name: float(np.sqrt(1 + dispersions[prior.coordinates(name)].mean()))
        for name in prior.layout.names
    }
