"""One call, its seed and its store, which several runs may share."""

import os
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from likefree.errors import StoreError
from likefree.running.options import Options, check_options, seed_from
from likefree.running.stopping import Stop
from likefree.running.streams import keyed_sequence

if TYPE_CHECKING:
    from likefree.running.store import Store

# These work on a posterior, and may add their simulations to the store of its run.
_FOLLOW_UPS = ("check", "predict")


@dataclass(frozen=True)
class Part(os.PathLike[str]):
    """One run's share of an open store. The only run of a call has no name."""

    store: "Store"
    name: str = ""

    def __fspath__(self) -> str:
        return self.store.name


class Series:
    """Use as `with Series(method, options) as series: sampler(..., **series.options(name))`.

    Inside the `with`, `seed` is the store's if the options give none.
    """

    def __init__(self, method: str, options: Options) -> None:
        check_options(options)
        self._method, self._options = method, options
        self.seed = seed_from(options.get("rng"))
        self.part: Part | None = None
        self._clock = Stop(options.get("timeout"))

    def __enter__(self) -> "Series":
        with ExitStack() as stack:
            place = self._options.get("store")
            if place is None or isinstance(place, Part):
                self.part = place
            else:
                from likefree.running.store import Store

                self.part = self._claim(stack.enter_context(Store(place, create=True)))
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._cleanup.close()

    @property
    def seconds_left(self) -> float:
        return self._clock.seconds_left

    def options(self, name: str) -> Options:
        """For one of the runs: a seed of its own, its share of the store, and the time left."""
        part = self.part and Part(self.part.store, f"{self.part.name}/{name}".removeprefix("/"))
        return self._options | {
            "rng": seed_from(keyed_sequence(self.seed, f"{self._method} {name}")),
            "store": part,
            "timeout": max(self.seconds_left, 1e-9),
        }

    def _claim(self, store: "Store") -> Part:
        store.lock()
        method, seed = store.get("method"), store.get("seed")
        if method is None and not store.is_blank:
            raise StoreError(f"{store.name} is a saved result and not a store; lf.load reads it")
        if seed is not None and self._options.get("rng") is None:
            self.seed = seed
        if (method, seed) == (self._method, self.seed):
            return Part(store)
        if not store.has_simulations:
            with store.writing() as database:
                database.execute("DELETE FROM runs")
                store.put("method", self._method)
                store.put("seed", self.seed)
            return Part(store)
        if method == self._method:
            raise refusal(store, [f"the seed is {self.seed}, and was {seed}"])
        if self._method not in _FOLLOW_UPS:
            raise refusal(store, [f"the method is {self._method}, and was {method}"])
        return Part(store, self._method)


def refusal(store: "Store", differences: list[str]) -> StoreError:
    return StoreError(
        f"{store.name} belongs to another run: {'; '.join(differences)}. "
        "Repeat the call that made it, or use a new file"
    )
