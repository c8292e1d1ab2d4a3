"""Which summaries inform which parameter."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from likefree.arrays import midranks
from likefree.errors import InputError
from likefree.learning import Pairs, by_share, importance_shares
from likefree.running import Options, Runner, limit_threads

if TYPE_CHECKING:
    from likefree.results.posterior import Posterior

_SIMULATIONS = 2000


def importance(
    posterior: "Posterior", labels: Sequence[str], simulations: int | None, options: Options
) -> dict[str, dict[str, float]]:
    table, model, layout = posterior.table, posterior.model, posterior.prior.layout
    if unknown := [label for label in labels if label not in layout.labels]:
        raise InputError(f"{unknown[0]!r} is not one of {', '.join(layout.labels[:30])}")
    if table is not None:
        if simulations is not None:
            raise InputError("simulations has no use with a table, whose own rows serve")
        theta, values, weights = table.theta, table.summaries, table.weights
        names = table.summary_names
    elif model is not None:
        budget = _SIMULATIONS if simulations is None else simulations
        options = {"rng": posterior.seed or 0, **options}
        with Runner(model, simulations=budget, method="importance", **options) as runner:
            stages = list(runner.from_prior())
            runner.require_success()
            theta, values = runner.finish([*map(np.concatenate, zip(*stages, strict=True))])
        weights, names = np.ones(len(theta)), model.summary_names
    else:
        raise InputError("importance() needs the table or the model, which a file does not hold")
    found = {}
    with limit_threads():
        for label in labels:
            ranks = midranks(theta[:, [layout.labels.index(label)]]) / len(theta) - 0.5
            # A summary may tell only how far a parameter is from its middle.
            pairs = Pairs(np.column_stack([ranks, np.abs(ranks)]), values, weights)
            found[label] = by_share(names, importance_shares(pairs))
    return found
