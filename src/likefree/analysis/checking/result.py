"""What `lf.check` returns."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from likefree.arrays import Array
from likefree.results import Displayed, View, omitted, rounded

MISFIT = 0.01
DOUBT = 0.05
BAND = 0.95
_MOST_MISSES_SHOWN = 10


@dataclass(frozen=True, eq=False)
class Panel:
    """One group of test statistics of the data beside those of simulated data, ready to draw.

    Attributes:
        kind: "summaries", "distribution", "dependence", "clustering", "spectrum" or "values".
        x: Increasing positions or dates. With `labels` they are 0, 1, …, and are not joined.
        lower, median, upper: The simulations' central 95% and their median at each position.
        missed: Whether the data stand out at each position.
        pvalue: Of this group, allowing for all the others that were looked at.
    """

    kind: str
    title: str
    x: Array
    labels: tuple[str, ...] | None
    x_name: str
    y_name: str
    x_scale: Literal["linear", "log", "logit"]
    y_scale: Literal["linear", "log", "symlog"]
    observed: Array
    lower: Array
    median: Array
    upper: Array
    missed: Array
    pvalue: float


@dataclass(frozen=True)
class Miss:
    """A statistic of the data that simulations do not reach, with their central 95%."""

    name: str
    observed: float
    lower: float
    upper: float


@dataclass(frozen=True)
class Bound:
    """A posterior that presses against its prior's bound, or (`value` None) lies in its tail."""

    parameter: str
    side: Literal["lower", "upper"]
    value: float | None

    def __str__(self) -> str:
        if self.value is None:
            return f"The posterior of {self.parameter} lies far in its prior's {self.side} tail."
        return (
            f"The posterior of {self.parameter} presses against its prior's {self.side} bound, "
            f"{self.value:.4g}."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Check(Displayed):
    """Whether the fitted model can produce data like the observed.

    Attributes:
        pvalue: The share of simulated data sets that stand out at least as much as the observed.
        verdict: The finding in plain words, including `bounds`.
        missed: The statistics that stand out, worst first.
        dependent: The model makes independent draws, and the data are clearly dependent.
        notes: What the check allowed for or could not look at.
    """

    pvalue: float
    verdict: str
    panels: tuple[Panel, ...]
    missed: tuple[Miss, ...] = ()
    bounds: tuple[Bound, ...] = ()
    dependent: bool = False
    simulations: int = 0
    seed: int | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        """False if the p-value is below 0.01."""
        return self.pvalue >= MISFIT

    def to_dict(self) -> dict[str, Any]:
        return {
            "pvalue": self.pvalue,
            "passed": self.passed,
            "verdict": self.verdict,
            "aspects": {panel.title: panel.pvalue for panel in self.panels},
            "missed": [asdict(miss) for miss in self.missed],
            "bounds": [asdict(bound) for bound in self.bounds],
            "dependent": self.dependent,
            "simulations": self.simulations,
            "seed": self.seed,
            "notes": list(self.notes),
            "warnings": list(self.warnings),
        }

    def view(self) -> View:
        rows = [
            [miss.name, *map(rounded, (miss.observed, miss.lower, miss.upper))]
            for miss in self.missed[:_MOST_MISSES_SHOWN]
        ]
        header = ["missed", "observed", "simulated 2.5%", "97.5%"] if rows else []
        notes = [*omitted(len(self.missed), _MOST_MISSES_SHOWN), *self.notes]
        return View(self.verdict, header, rows, notes, self.warnings)

    def plot(self, ax: Any = None) -> Any:
        """Each group of statistics over the band that simulations fill."""
        from likefree import plots

        return plots.check(self, ax=ax)
