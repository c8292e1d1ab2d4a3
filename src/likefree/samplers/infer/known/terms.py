"""The likelihood's terms, one for each observed value, as functions of the prior's scores z."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from likefree.arrays import Array
from likefree.description import Description
from likefree.noise import Law, Noisy, laws_by_name
from likefree.running import Inherited, Runner, outputs_of
from likefree.samplers.infer.known.stored import Stored
from likefree.samplers.proposals import Proposal

_NUMBERS_AT_ONCE = 2**20
# Three-point Gauss–Hermite quadrature, which gives a normal distribution's information exactly.
_LEVELS, _WEIGHTS = np.array([0.041632, 0.5, 0.958368]), np.array([1, 4, 1]) / 6


class Terms:
    """`runner` makes the noiseless outputs that are not `stored`. Only the `kept` places count.

    A row that fails, or that the budget or the time does not reach, is impossible. While the terms
    are `soft`, they are those of normal noise with the same median and spread.
    """

    def __init__(
        self,
        runner: Runner,
        noisy: Noisy,
        complete: Description,
        kept: Array,
        stages: Sequence[Inherited],
    ) -> None:
        self.runner, self.complete, self.kept, self._noisy = runner, complete, kept, noisy
        self._prior = prior = runner.model.prior
        own = [name for name in prior.layout.names if name in noisy.names]
        self._columns = prior.layout.subset(own)[1]
        # Changing the other coordinates needs no new simulation.
        self.simulated, self.smooth = np.zeros(prior.dimension, bool), ~prior.discrete_coordinates
        for name in prior.with_ancestors(own):
            self.simulated[prior.coordinates(name)] = True
        self._recent: dict[bytes, Array] = {}
        self.stored = Stored(runner, stages, self.simulated, self._columns)
        self._origin: dict[str, Any] = {}
        self.soft, self.impossible = False, kept.copy()  # The latter at every row so far.

    def __call__(self, z: Array, trimmed: int = 0) -> Array:
        """The log-likelihood, without its `trimmed` lowest terms."""
        return np.concatenate([total(terms, trimmed) for terms in self.each(z)])

    def each(self, z: Array) -> Iterator[Array]:
        """The kept terms, for some of the rows at a time."""
        for rows in self._chunks(len(z)):
            worked, laws = self._laws(z[rows])
            terms = self._log_densities(worked, laws, self.complete.values[None, None])[0]
            self.impossible[self.kept] &= self.soft | np.isinf(terms).all(axis=0)
            yield terms

    @contextmanager
    def drawing(
        self, z: Array, proposal: Proposal, search: dict[str, Any] | None = None
    ) -> Iterator[None]:
        """Within the block, a store notes that simulations are for these draws."""
        self._origin = {"draws": z, "proposal": proposal.arrays, "search": search}
        yield
        self._origin = {}

    def has_moving_bounds(self, z: Array) -> bool:
        """Whether the noise ends somewhere that differs between these rows."""
        ends = self._quantiles(*self._laws(z), np.array([0.0, 1.0]))[..., self.kept]
        ends = np.ma.masked_invalid(ends)
        return bool(np.ma.filled(ends.max(axis=1) > ends.min(axis=1), False).any())

    def tails(self, z: Array) -> tuple[Array, Array]:
        """The chance of a value no higher than each observed one, and of one no lower."""
        found, values = [], self.complete.values[None, None]
        for rows in self._chunks(len(z)):
            worked, laws = self._laws(z[rows])
            below, above = (self._apply(worked, laws, name, values)[0] for name in ("cdf", "sf"))
            found.append(
                [below, above + np.nan_to_num(self._apply(worked, laws, "pmf", values)[0])]
            )
        below, above = np.nan_to_num(np.concatenate(found, axis=1))
        return below, above

    def linearise(self, z: Array, steps: Array, trimmed: int = 0) -> tuple[Array, Array]:
        """The gradients and Fisher's information, by forward differences of these `steps`."""
        d, gradients, information = z.shape[1], [], []
        for rows in self._chunks(len(z), 4 * (z.shape[1] + 1)):
            here, step, values = z[rows], steps[rows], self.complete.values
            typical = self._quantiles(*self._laws(here), _LEVELS)
            values = np.concatenate([np.broadcast_to(values, (1, *typical.shape[1:])), typical])
            moved = here[:, None] + step[:, None] * np.eye(d + 1, d, -1)
            logs = self._log_densities(*self._laws(moved.reshape(-1, d)), values.repeat(d + 1, 1))
            logs = logs.reshape(len(values), len(here), d + 1, -1)
            with np.errstate(invalid="ignore"):
                scores = (logs[:, :, 1:] - logs[:, :, :1]) / step[:, :, None]
            scores = np.nan_to_num(scores, posinf=0, neginf=0).clip(-1e50, 1e50)
            scores *= np.argsort(np.argsort(logs[0, :, :1])) >= trimmed
            # A step's own curvature is in every difference. It is no part of the gradient.
            information.append(np.tensordot(_WEIGHTS, scores[1:] @ scores[1:].mT, 1))
            gradients.append(
                scores[0].sum(axis=2) + step * np.einsum("kii->ki", information[-1]) / 2
            )
        return np.concatenate(gradients), np.concatenate(information)

    def _chunks(self, count: int, copies: int = 1) -> Iterator[slice]:
        size = max(_NUMBERS_AT_ONCE // (copies * self.complete.full_size), 1)
        return (slice(start, start + size) for start in range(0, count, size))

    def _laws(self, z: Array) -> tuple[Array, dict[str, Law]]:
        """Which rows have an output, and the laws of those. Recent outputs are used again."""
        theta, runner = self._prior.from_normal(z), self.runner
        keys = [row.tobytes() for row in theta[:, self._columns]]
        allowed, known = self._prior.allows(theta), self._recent
        new = {key: row for row, key in enumerate(keys) if allowed[row] and key not in known}
        found = {}
        if new and len(self.stored.z):
            held = zip(new, self.stored.outputs(z[list(new.values())]), strict=True)
            found = {key: output for key, output in held if output is not None}
            new = {key: row for key, row in new.items() if key not in found}
        if new and runner.remaining:
            rows = list(new.values())
            made = runner.run(theta[rows], self._origin | {"z": z[rows]})
            found |= zip(new, made, strict=False)
        known |= {key: output for key, output in found.items() if not np.isnan(output).all()}
        worked = allowed & [key in known for key in keys]
        outputs = [known[key] for key, there in zip(keys, worked, strict=True) if there]
        room = _NUMBERS_AT_ONCE // (len(outputs[0]) + 100) if outputs else len(known)
        self._recent = dict([*known.items()][-max(room, 1) :])
        if not outputs:
            return worked, {}
        values = self._prior.layout.unpack(theta[worked])
        with np.errstate(all="ignore"):
            laws = self._noisy.laws(outputs_of(runner, np.array(outputs)), values)
        return worked, laws_by_name(laws)

    def _log_densities(self, worked: Array, laws: dict[str, Law], values: Array) -> Array:
        if self.soft:
            low, median, high = self._quantiles(worked, laws, _LEVELS)
            sd = np.where(high == low, 12**-0.5, (high - low) / 12**0.5)  # A count's unit interval.
            terms = -(((values - median) / sd) ** 2) / 2 - np.log(sd)
        else:
            terms = self._apply(worked, laws, "log_density", values)
        return np.where(np.isfinite(terms), terms, -np.inf)[..., self.kept]

    def _quantiles(self, worked: Array, laws: dict[str, Law], levels: Array) -> Array:
        return self._apply(worked, laws, "ppf", levels[:, None, None] + 0 * self.complete.values)

    def _apply(self, worked: Array, laws: dict[str, Law], method: str, values: Array) -> Array:
        """At complete rows of `values`, of shape (any number, one or each draw, places)."""
        results = np.full((len(values), len(worked), values.shape[2]), np.nan)
        values = values[:, worked] if values.shape[1] > 1 else values
        complete = self.complete
        pieces = complete.split_complete(values), complete.split_complete(results)
        for part, own, found in zip(complete.parts, *pieces, strict=True):
            law = laws.get(part.name)
            if law is None or law.kind not in ("discrete", "continuous") or not part.observed.any():
                continue
            name = method.replace("_density", "pmf" if law.kind == "discrete" else "pdf")
            if name != "pmf" or law.kind == "discrete":
                with np.errstate(all="ignore"):
                    found[:, worked] = law.apply(name, own)
        return results


def total(terms: Array, trimmed: int = 0) -> Array:
    """The sum of each row, without its `trimmed` lowest terms."""
    return np.asarray((np.partition(terms, trimmed)[:, trimmed:] if trimmed else terms).sum(axis=1))
