"""A learned likelihood: the product of the densities of single values, each in its context.

One simulation of 500 values is 500 examples, so a small network learns in seconds what a
regression on whole data sets would need millions of simulations for.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from likefree.arrays import Array
from likefree.learning import network
from likefree.learning.edges import Edges
from likefree.learning.encoding import CONTEXT, WITHIN_ROW, Encoding
from likefree.learning.inputs import Inputs
from likefree.learning.regression import multiple_correlation
from likefree.learning.scaling import Whitening, median_and_mad, squash
from likefree.learning.structure import idle_places
from likefree.weighted import systematic_indices

_BATCH = 256
_POSITIONS_IN_BATCH = 16
_STEPS_AT_A_TIME = 100
_RATE = 7e-3
_MOST_EPOCHS = 80
_EPOCHS_WITHOUT_OVERFITTING = 5
_VALUES_IN_MEMORY = 2**19
_VALUES_IN_CACHE = 1500
_ROWS_PER_CALL = 32
_MOST_VALUES_TO_VALIDATE = 2**15
_MOST_VALUES_TO_REGRESS = 2**21
_NAMED_COLUMNS = 8


@dataclass(frozen=True)
class Likelihood:
    """log p(data | parameters), up to a term that is free of the parameters.

    It is the mean over the networks whose weights are `members`. `rotation` takes `inputs` and a
    constant to the networks' own. If it is `positional`, each position has a regression and
    projections of its own. The values at the places `idle` tell nothing, and are left out. It has
    learned from as many values as `size` whole data sets hold.
    """

    encoding: Encoding
    inputs: Inputs
    rotation: Array
    fixed: network.Tree
    positional: bool
    idle: Array = field(default_factory=lambda: np.empty(0, int))
    members: tuple[network.Tree, ...] = ()
    size: float = 0.0

    @classmethod
    def fit(
        cls,
        parameters: Array,
        data: Array,
        relevance: Array,
        tables: Sequence[Array],
        structure: str | None,
        steps: int,
        rng: np.random.Generator,
        stopped: Callable[[], object] = bool,
        start: "Likelihood | None" = None,
        members: int = 1,
    ) -> "Likelihood":
        """From rows of `parameters` and flat `data`, which count by their `relevance` up to 1.

        Each of the `members` trains for up to `steps`, from the weights in `start` if it has any.
        """
        idle = start.idle if start else idle_places(parameters, data, tables, structure)
        tables = [table[~np.isin(table[:, 0], idle)] for table in tables]
        order, n = rng.permutation(len(data)), data.shape[1] - len(idle)
        steps_per_epoch = n * relevance.sum() / _BATCH
        steps = int(min(steps, max(_MOST_EPOCHS * steps_per_epoch, 600))) // _STEPS_AT_A_TIME
        count = steps * _STEPS_AT_A_TIME
        epochs = count / steps_per_epoch
        overfits = epochs > _EPOCHS_WITHOUT_OVERFITTING
        held, used = np.split(
            order, [min(len(data) // 10, _MOST_VALUES_TO_VALIDATE // n) if overfits else 0]
        )
        known = parameters, data, used, relevance[used]
        blank, attention = _untrained(*known, tables, structure, start, count, rng)
        blank = replace(blank, idle=idle)
        inputs, encoded = blank._rotated(parameters), blank.encoding(data[held])
        width = len(blank.inputs.centre) + 1
        rates = _RATE * np.minimum(np.arange(count) / 50, np.linspace(1.3, 0, count)).clip(0, 1)
        # A network that sees each value many times must be held back more.
        settings = np.array(
            [0.015 * min(1 + epochs / 5, 15), blank.positional / np.sqrt(width)], "f"
        )
        batches = _batches(blank.encoding, inputs, *known[1:], attention, rng)

        def trained(best: network.Tree) -> network.Tree:
            state, record = network.start_training(best), -np.inf
            for left, chunk in zip(range(steps, 0, -1), np.split(rates, steps), strict=True):
                if stopped():
                    break
                state = network.train(
                    state, blank.fixed, next(batches), np.float32(chunk), *settings
                )
                if not np.isfinite(state[0]["bias"]).all():
                    break
                if not len(held):
                    best = state[0]
                elif (left - 1) % max(steps // 6, 1) == 0:
                    logs = replace(blank, members=(state[0],))._evaluate(
                        inputs[held], encoded, True
                    )
                    if (score := float(relevance[held] @ logs[:, 0])) > record:
                        best, record = state[0], score
            return best

        weights = list(start.members if start else ())
        while len(weights) < members:
            new = network.initial_weights(width, CONTEXT, blank.fixed["positions"].shape, rng)
            weights.append(network.on_device(new))
        size = relevance.sum() * min(epochs, 1)
        return replace(blank, members=tuple(map(trained, weights)), size=size)

    @property
    def cost(self) -> int:
        """How many single values the networks evaluate for one log-likelihood."""
        return len(self.encoding) * len(self.members)

    def given(self, data: Array, gradient: bool = False) -> Callable[[Array], Array]:
        """For one flat data set, the function that `scores` is. Without `gradient`, one column."""
        encoded = network.on_device(self.encoding(data[None]))
        return lambda parameters: self._evaluate(self._rotated(parameters), encoded, gradient)

    def scores(self, parameters: Array, data: Array, stopped: Callable[[], object] = bool) -> Array:
        """For rows of each: the log-likelihood, then its gradient in `inputs(parameters)`."""
        inputs, found = self._rotated(parameters), np.zeros((len(data), len(self.rotation)))
        step = _ROWS_PER_CALL * (1 + _VALUES_IN_CACHE // len(self.encoding))
        for rows in (slice(start, start + step) for start in range(0, len(data), step)):
            if not stopped():
                found[rows] = self._evaluate(inputs[rows], self.encoding(data[rows]), True)
        return found

    def terms(self, parameters: Array, data: Array) -> Array:
        """The log densities of single values, for rows of each or for one flat data set."""
        encoded = self.encoding(np.atleast_2d(data))
        shared = data.ndim == 1
        encoded = network.on_device(encoded) if shared else encoded
        # A gradient that is not needed costs less than compiling another program.
        return self._outputs(self._rotated(parameters), encoded, not shared, 1)

    def floored(self, floors: Array) -> "Likelihood":
        """With no term below its floor, so that a few wild values cannot sway it."""
        return replace(self, fixed=self.fixed | {"floors": network.on_device(np.float32(floors))})

    def _rotated(self, parameters: Array) -> Array:
        return (self.inputs(parameters) @ self.rotation[:-1] + self.rotation[-1]).astype(np.float32)

    def _evaluate(self, inputs: Array, encoded: Any, gradient: bool) -> Array:
        found = self._outputs(inputs, encoded, gradient, 0)
        return np.hstack([found[:, :1], found[:, 1:] @ self.rotation[:-1].T]) if gradient else found

    def _outputs(self, inputs: Array, encoded: Any, gradient: bool, output: int) -> Array:
        """`encoded` holds one data set on the device, or else one for each row of `inputs`."""
        fitting = max(_VALUES_IN_CACHE / len(self.encoding), len(self.inputs.centre) / 8, 1)
        blocks, calls = (-1, min(2 ** int(np.log2(fitting)), _ROWS_PER_CALL)), []
        for start in range(0, len(inputs), _ROWS_PER_CALL):
            # Each shape is compiled anew, so every call has the same.
            rows = np.minimum(start + np.arange(_ROWS_PER_CALL), len(inputs) - 1).reshape(blocks)
            own = encoded[rows] if isinstance(encoded, np.ndarray) else encoded
            arguments = self.fixed, inputs[rows], own, gradient
            calls.append([network.evaluate(own, *arguments)[output] for own in self.members])
        found = np.mean(calls, axis=1, dtype=float).reshape(len(calls) * _ROWS_PER_CALL, -1)
        return found[: len(inputs)]


def _untrained(
    parameters: Array,
    data: Array,
    rows: Array,
    relevance: Array,
    tables: Sequence[Array],
    structure: str | None,
    start: Likelihood | None,
    steps: int,
    rng: np.random.Generator,
) -> tuple[Likelihood, Array]:
    """Everything but the weights, set in closed form from the most relevant of `rows`, and how
    often to train on each position."""
    positive = parameters.min(axis=0) > 0 if start is None else start.inputs.positive
    most = max(
        min(_MOST_VALUES_TO_REGRESS, 2 * _BATCH * steps) // data.shape[1], 100 * parameters.shape[1]
    )
    rows = rows[np.unique(systematic_indices(relevance, int(min(relevance.sum(), most)) + 1, rng))]
    parameters, data = parameters[rows := rng.permutation(rows)], data[rows]
    alike = structure in ("sample", "series")
    encoding, inputs = Encoding.fit(data[:4000], tables, alike), Inputs.fit(parameters, positive)
    expanded = inputs(parameters)
    scores = encoding(data, context=False)[..., 0].astype(float)
    row, column, number = encoding.coordinates.T
    apart = np.bincount(encoding.margins)[encoding.margins] == 1
    # Unless positions differ, what each one's own regression and projections add is only noise.
    pooling = (number[:, None] == np.arange(number.max() + 1)) / np.bincount(number)
    positional = not alike and bool(
        apart.any()
        or (start and start.positional)
        or _positions_matter(expanded, scores, row, number, rng)
    )
    attention = _attention(expanded, scores) if positional else np.ones(len(number))

    # The network gets the plain inputs whitened and a constant, and the regression the rest too.
    plain, width = len(inputs.centre), expanded.shape[1]
    centre, matrix = _symmetric_whitening(expanded[:, :plain], 0.01)
    rotation = np.eye(width + 1)[:, [*range(plain), width, *range(plain, width)]]
    rotation[:plain, :plain], rotation[-1, :plain] = matrix, -centre @ matrix

    fixed, white = {}, (expanded[:, :plain] - centre) @ matrix
    columns = [own for own in encoding.columns if not encoding.differenced[own[0]]]
    if edges := Edges.fit(white, encoding.values(data), columns, positional):
        encoding = replace(encoding, edges=edges)
        logs = edges.distances(white, encoding.values(data))
        offsets = (logs.mean(axis=0) @ pooling)[number]
        scores = np.where(edges.positions, logs - offsets, scores)
        fixed = {"edges": edges.slopes, "softness": edges.softness, "offsets": offsets}
    slopes, intercepts = inputs.regress(parameters, scores if positional else scores @ pooling)
    slopes, intercepts = (
        (slopes, intercepts) if positional else (slopes[:, number], intercepts[number])
    )
    variances = (scores - expanded @ slopes).var(axis=0)
    spreads = np.maximum(np.sqrt(variances if positional else (variances @ pooling)[number]), 0.02)

    context = encoding(data[: 1 + 2**16 // len(encoding)])[..., 3:].reshape(-1, CONTEXT)
    context = context[rng.integers(len(context), size=8000)].astype(float)
    sds = np.where(context.std(axis=0) > 1e-4, context.std(axis=0), np.inf)
    if structure == "sample":
        sds[WITHIN_ROW:], row = np.inf, 0 * row
    centres, mads = median_and_mad(encoding.values(data[:500]))
    positions = np.column_stack(
        [
            *(3.5 * (x - x.mean()) / max(np.ptp(x), 1) for x in (row, column)),
            *(1 / (1 + x) for x in (row, column)),
            np.log(spreads) - np.log(spreads).mean(),
            squash((centres - encoding.centres) / encoding.spreads) * apart,
            np.log(mads / encoding.spreads + 0.01) * apart,
            2 * np.log1p(encoding.gaps),
            *((number % _NAMED_COLUMNS == k) | (k == 0) for k in range(_NAMED_COLUMNS)),
        ]
    )
    fixed |= {
        "slopes": np.linalg.solve(rotation, np.vstack([slopes, intercepts])).T,
        "spreads": spreads,
        "floors": np.full(len(spreads), -np.inf),
        "positions": positions,
        "centre": context.mean(axis=0),
        "whitening": _symmetric_whitening(context / sds, 0.2)[1] / sds[:, None],
    }
    fixed = {name: np.asarray(value, np.float32) for name, value in fixed.items()}
    return Likelihood(encoding, inputs, rotation, network.on_device(fixed), positional), attention


def _attention(inputs: Array, scores: Array) -> Array:
    """A third of the training is spread evenly, and the rest goes where the parameters show."""
    sizes = np.abs(scores - scores.mean(axis=0))
    evidence = multiple_correlation(np.hstack([scores, sizes]), inputs).reshape(2, -1).max(axis=0)
    shown = np.clip(evidence - 3, 1e-9, 10)
    return 1 + 2 * shown / shown.mean() * (shown.max() > 1)


def _positions_matter(
    inputs: Array, scores: Array, row: Array, number: Array, rng: np.random.Generator
) -> bool:
    """Whether the parameters explain where single values rank within their columns."""
    ranks = []
    for column in (np.flatnonzero(number == k) for k in range(number.max() + 1)):
        noisy = scores[:, column] + 1e-7 * rng.random((len(scores), len(column)))
        normal = np.empty_like(noisy)
        levels = ndtri((np.arange(len(column)) + 0.5) / len(column))
        np.put_along_axis(normal, np.argsort(noisy), levels[None], axis=1)
        # The network knows how near a value is to the start of a series.
        ranks.append(normal[:, row[column] >= min(len(column) // 12, 4)])
    evidence = multiple_correlation(np.hstack([*ranks, *map(np.abs, ranks)]), inputs)
    # Neighbours are dependent, so the mean is judged by a loose bound.
    return bool(evidence.max() > 6 or evidence.mean() > 0.7)


def _symmetric_whitening(rows: Array, floor: float) -> tuple[Array, Array]:
    """The whitening that turns the axes least, so that weights keep their sense when it changes."""
    whitening = Whitening.fit(rows)
    axes = whitening.matrix * np.sqrt(whitening.variances)
    change = (whitening.variances + floor) ** -0.5 - floor**-0.5
    return whitening.centre, np.eye(rows.shape[1]) * floor**-0.5 + (axes * change) @ axes.T


def _batches(
    encoding: Encoding,
    inputs: Array,
    data: Array,
    rows: Array,
    relevance: Array,
    attention: Array,
    rng: np.random.Generator,
) -> Iterator[tuple[Array, Array, Array]]:
    """Each batch is some positions of some data sets. Only so many are encoded at a time."""
    n = len(encoding)
    width = min(n, _POSITIONS_IN_BATCH)
    shape = _STEPS_AT_A_TIME, _BATCH // width
    count = max(_VALUES_IN_MEMORY // n, shape[1])
    while True:
        shard, copies = np.unique(systematic_indices(relevance, count, rng), return_counts=True)
        encoded = encoding(data[rows[shard]]).reshape(len(shard) * n, -1)
        for _ in range(1 + count * n // (_BATCH * _STEPS_AT_A_TIME)):
            sets = systematic_indices(copies, shape[0] * shape[1], rng).reshape(shape)
            waits = rng.standard_exponential((shape[0], n)) / attention
            positions = np.argpartition(waits, width - 1)[:, :width]
            values = encoded.take(sets[:, :, None] * n + positions[:, None], axis=0)
            yield inputs[rows[shard[sets]]], values, positions.astype(np.int32)
