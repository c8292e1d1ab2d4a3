"""What a result remembers of the run that made it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Record:
    """`settings` holds the method's arguments, as plain values that JSON can keep.

    `store_id` is that of the store which holds the run's simulations, if one does.
    """

    method: str
    seed: int | None = None
    simulations: int = 0
    failures: int = 0
    stop_reason: str = "budget"
    settings: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    store_id: str | None = field(default=None, compare=False, repr=False)

    def after(self, spent: int) -> "Record":
        """With simulations that were made before the run, from the same budget."""
        settings = {**self.settings, "simulations": self.settings["simulations"] + spent}
        return replace(self, simulations=self.simulations + spent, settings=settings)

    def with_warnings(self, *messages: str) -> "Record":
        return replace(self, warnings=tuple(dict.fromkeys((*self.warnings, *messages))))


class Recorded:
    """Gives a result the facts of its `record` as attributes of its own."""

    record: Record

    @property
    def simulations(self) -> int:
        return self.record.simulations

    @property
    def failures(self) -> int:
        return self.record.failures

    @property
    def stop_reason(self) -> str:
        return self.record.stop_reason

    @property
    def seed(self) -> int | None:
        return self.record.seed

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.record.warnings
