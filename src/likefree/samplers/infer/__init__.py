"""`lf.infer`: a nearly exact posterior from few simulations, with nothing to tune.

`schedule` orders a run. `rounds` simulates and learns in turn, from the features that `observing`
takes and the rows that `neighbours` picks, for the coordinates in `focus`. For raw data, `guided`
carries on with a learned likelihood, the `surrogate`. `drawing` turns the last fit into draws.
"""

from likefree.samplers.infer.sampler import DEFAULT_SIMULATIONS, infer, learns_likelihood

__all__ = ["DEFAULT_SIMULATIONS", "infer", "learns_likelihood"]
