"""The options that commands share. Their docstrings are the help."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from likefree.errors import InputError
from likefree.methods import METHODS


def _whole(tokens: Any, least: int) -> int:
    """2500000, 2_500_000, 2,500,000, 2.500.000 or 2.5e6."""
    text = tokens[0].value.strip()
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
        raise ValueError("Its point may set off decimals or thousands; write it without.")
    if re.fullmatch(r"[1-9]\d{0,2}([,.' ])\d{3}(\1\d{3})*", text):
        text = re.sub(r"\D", "", text)
    with suppress(ValueError):
        value = int(text) if text.isdecimal() else float(text)  # A long seed needs every digit.
        if value >= least and value % 1 == 0:
            return int(value)
    raise ValueError(f"It must be a whole number of at least {least}.")


Count = Annotated[int | None, Parameter(converter=lambda _, tokens: _whole(tokens, 1))]
Seed = Annotated[int | None, Parameter(converter=lambda _, tokens: _whole(tokens, 0))]
_REPEATED = Parameter(show_default=False, json_list=False)
Repeated = Annotated[list[str], _REPEATED]


@Parameter(name="*", group=Group("Method", sort_key=2))
@dataclass(frozen=True)
class MethodOptions:
    method: Literal[*METHODS] | None = None  # type: ignore[valid-type]
    """By default infer; rejection with --keep; smc with --distance or --tolerance."""
    distance: Repeated = field(default_factory=list)
    """A norm such as scaled, or a discrepancy such as ks. Of several, minimum entropy picks one."""
    keep: Count = None
    """How many simulations rejection keeps."""
    tolerance: float | None = None
    """The distance within which simulations are accepted."""
    adjust: Annotated[bool | None, Parameter(negative="--no-adjust")] = None
    """Regression adjustment. On for smc and rejection, if the distance compares summaries."""
    interest: Repeated = field(default_factory=list)
    """A parameter to report; the others are integrated out. Repeatable."""
    outliers: Literal["keep"] | None = None
    """Keep values that the model cannot produce, which infer otherwise sets aside."""
    revised: Annotated[bool, Parameter(negative="")] = False
    """Start from the simulations in --store, though they were made for other data."""


@Parameter(name="*", group=Group("Model", sort_key=3))
@dataclass(frozen=True)
class ModelOptions:
    prior: Repeated = field(default_factory=list)
    """NAME=FAMILY:A:B, as in D=uniform:0:0.5 or mu=normal:0:5. Repeatable."""
    fix: Repeated = field(default_factory=list)
    """NAME=VALUE, as in loc=0. Repeatable."""
    order: str | None = None
    """P,Q: the orders of arfima's autoregressive and moving-average parts."""
    marginal: Literal["empirical"] | None = None
    """Fit a series whose marginal distribution is far from Gaussian."""


@Parameter(name="*", group=Group("Data file", sort_key=4))
@dataclass(frozen=True)
class DataOptions:
    column: Repeated = field(default_factory=list)
    """The column to read, by name or by number from 1. Repeatable."""
    by: str | None = None
    """The column that names each value's stratum or sample, or each simulation's model."""
    sheet: str | None = None
    """The sheet of a workbook."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for a file that leaves it in doubt."""
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    """Whether a first row of numbers, such as 0 or 2024, names the columns."""
    totals: Annotated[bool | None, Parameter(negative="--no-totals")] = None
    """Whether rows and columns that look like totals are left out."""
    comments: Annotated[bool | None, Parameter(negative="--no-comments")] = None
    """Whether rows of numbers that start with # are left out."""
    dates: Literal["dmy", "mdy", "ymd"] | None = None
    """The order of day, month and year, for dates such as 01/02/2024."""
    sort: Annotated[bool | None, Parameter(negative="--no-sort")] = None
    """Whether dated rows are put in time order. Those with the newest first are by default."""
    gaps: Annotated[bool | None, Parameter(negative="--no-gaps")] = None
    """Whether the times that a series leaves out are missing values, as they are by default."""


@Parameter(name="*", group=Group("Ready-made table", sort_key=5))
@dataclass(frozen=True)
class TableOptions:
    summaries: Annotated[list[Path], _REPEATED] = field(default_factory=list)
    """With the model `table`: a file of simulations, one row each. For choose, or one a model."""
    parameters: Path | None = None
    """The parameters of those rows, or for choose their model labels, if in a file of their own."""
    scenario: Repeated = field(default_factory=list)
    """Use only the rows with this model label. Repeatable."""
    row: str | None = None
    """The row of observed summaries, by label or by number from 1."""


@Parameter(name="*", group=Group("Run", sort_key=6))
@dataclass(frozen=True)
class RunOptions:
    simulations: Count = None
    """The budget of simulator calls."""
    seed: Seed = None
    """One seed gives one result, whatever the workers."""
    workers: str | None = None
    """A count, or a Dask scheduler's address such as tcp://host:8786."""
    store: Path | None = None
    """A file that keeps every simulation. The same command carries on from it."""
    timeout: float | None = None
    """Seconds, after which the result so far is printed."""
    json: bool = False
    """Print one JSON object."""

    def keywords(self) -> dict[str, Any]:
        """The library's run options, as far as they were given."""
        workers: Any = self.workers
        if workers is not None and "://" not in workers:
            if not workers.isdecimal():
                raise InputError(f"--workers takes a count or tcp://host:port, not {workers!r}")
            workers = int(workers)
        return given(rng=self.seed, workers=workers, store=self.store, timeout=self.timeout)


@Parameter(name="*")
@dataclass(frozen=True)
class Inputs:
    """Everything that says what the model and the data are."""

    model: ModelOptions = field(default_factory=ModelOptions)
    data: DataOptions = field(default_factory=DataOptions)
    table: TableOptions = field(default_factory=TableOptions)

    def files(self, specifications: list[str], data: Path | None) -> list[str | Path | None]:
        paths = [text.rpartition(":")[0] for text in specifications]
        return [*paths, data, *self.table.summaries, self.table.parameters]


def given(**values: Any) -> dict[str, Any]:
    """The options that the user set."""
    return {name: value for name, value in values.items() if value not in (None, [])}


def refuse(options: dict[str, Any], reason: str) -> None:
    """An option that would be ignored is an error."""
    for name in given(**options):
        raise InputError(f"--{name} {reason}")
