"""The one list of the methods that give a posterior. The command line's help reads it, so it
imports nothing heavy."""

from typing import NamedTuple


class Method(NamedTuple):
    """A function `(model, observed, ...)`, which has its method's name and lives in `module`.

    Attributes:
        takes: Those it has of `simulations` (with the run's options), `interest`, `outliers`,
            `revised`, `distance` (its posterior can then be adjusted), `tolerance` and `keep`.
        takes_table: A `Table` may stand for the model.
        shares_table: It keeps a table's nearest rows, so one table serves a whole calibration.
        adjusts: The command line adjusts its posterior unless told not to.
    """

    module: str
    takes: tuple[str, ...] = ()
    takes_table: bool = False
    shares_table: bool = False
    adjusts: bool = False


_ABC = ("simulations", "distance", "tolerance")
# The command line's default is the first that takes all the options given.
METHODS = {
    "infer": Method(
        "samplers.infer", ("simulations", "interest", "outliers", "revised"), takes_table=True
    ),
    "smc": Method("samplers.smc", _ABC, adjusts=True),
    "rejection": Method(
        "samplers.rejection", (*_ABC, "keep"), takes_table=True, shares_table=True, adjusts=True
    ),
    "mcmc": Method("samplers.mcmc", _ABC),
    "exact": Method("samplers.exact"),
}
