"""Holding simulations to the shape of the observed data."""

from likefree.data import Names, Shapes, check_names
from likefree.model import shape_mismatch
from likefree.running.job import Outcome
from likefree.running.reduction import check_one_shape

# Data of varying length are fine under a summary, so a plain simulator's data are called the
# wrong shape only when this many of them agree with each other.
_ROWS_TO_SEE_VARIATION = 40


class ShapeGuard:
    """Remembers the shapes seen so far, and raises as soon as they cannot be compared."""

    def __init__(
        self,
        data: Shapes | None,
        summary: Shapes | None,
        names: Names | None,
        *,
        summarised: bool,
        rigid: bool,
    ) -> None:
        """The first three are the observed data's. With `rigid`, data may not vary."""
        self._data, self._summary, self._rigid = data, summary, rigid
        self._names = names
        self.names_seen: Names | None = None
        self._what = "summaries" if summarised else "data"
        self.data_seen: set[Shapes] = set()
        self.summaries_seen: set[Shapes] = set()

    def check(self, outcome: Outcome, successes: int) -> None:
        self.summaries_seen |= outcome.summary_shapes
        if len(self.data_seen) < 2:
            self.data_seen |= outcome.data_shapes
        check_one_shape(self.summaries_seen, self._what)
        if self._rigid:
            check_one_shape(self.data_seen, "data")
        for seen in self.summaries_seen:
            if self._summary not in (None, seen):
                raise shape_mismatch(self._what, seen, self._summary or ())
        if outcome.names is not None:
            self.names_seen = outcome.names
            check_names(outcome.names, self._names or outcome.names)
        settled = len(self.data_seen) == 1 and (self._rigid or successes >= _ROWS_TO_SEE_VARIATION)
        if settled and self._data and self._data not in self.data_seen:
            raise shape_mismatch("data", next(iter(self.data_seen)), self._data)
