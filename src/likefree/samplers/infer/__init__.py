"""`lf.infer`: a nearly exact posterior from few simulations, with nothing to tune.

Each module is one step. `rounds` simulates from the proposals of `proposing` into a `pool`.
`learning` turns the pool into an estimate: `features` of the data, their `compression` to a few
summaries, a weighted `neighbourhood` of the observation, and a `conditional` density stacked from
`location` and `experts`. `emulation` improves an intricate one with a `network`. `drawing` applies
the `recalibration` and the `boundaries`, and returns to the parameters in `focus`.
"""

from likefree.samplers.infer.sampler import DEFAULT_SIMULATIONS, infer

__all__ = ["DEFAULT_SIMULATIONS", "infer"]
