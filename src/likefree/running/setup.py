"""What a run simulates and compares, given what is known of its simulator's outputs."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np

from likefree.arrays import Array
from likefree.data import labels_in, rows_in
from likefree.description import Description
from likefree.errors import InputError
from likefree.model import Model
from likefree.outputs import IRREGULAR, Outputs
from likefree.running.job import Job
from likefree.running.matching import Expected
from likefree.running.stages import Stages

_ROWS_TO_SEE_CHANGE = 20

UNOBSERVED: Any = object()
Discrepancy: TypeAlias = Callable[[Description], Callable[[Array], Array]]


@dataclass(frozen=True)
class Setup:
    """`data` and `summaries` describe the observed ones, and `target` holds the latter."""

    model: Model
    job: Job
    data: Description | None
    summaries: Description | None
    target: Array

    @classmethod
    def of(
        cls, model: Model, observed: Any, key: Array, distance: Discrepancy | None, keep_data: bool
    ) -> Self:
        data, summaries, target = None, None, np.empty(0)
        expected, discrepancy, labels = Expected(model.outputs), None, []
        if observed is not UNOBSERVED:
            data = model.describe(observed, any_shape=bool(distance) or keep_data)
            expected = Expected(data.outputs, data, Outputs.of(observed))
            if distance:
                discrepancy = distance(data)
            else:
                # Whole data sets need no target, and a saved result may lack the data for one.
                spare = keep_data and model.summary and not data.has_gaps
                with suppress(InputError) if spare else nullcontext():
                    target, summaries = model.summarise(observed, data)
        if summaries and model.summary:
            labels = list(labels_in(summaries.data, model.batched))
            compared = summaries.observed if summaries.has_gaps else None
            expected = replace(expected, summarised=summaries.outputs, summaries=compared)
        # A short cut to the summary would know nothing of the gaps.
        direct = (
            None if distance or keep_data or (data and not model.allows_for(data)) else model.direct
        )
        job = Job(
            direct or model.simulator,
            model.prior.layout,
            key,
            model.batched,
            model.failures,
            None if direct or distance else model.summary,
            discrepancy,
            keep_data,
            not model.threadsafe,
            labels,
            replace(expected, observed=Description(())) if direct else expected,
        )
        return cls(model, job, data, summaries, target)

    @property
    def is_direct(self) -> bool:
        return self.job.simulator is not self.model.simulator

    @property
    def numbers_per_row(self) -> int:
        """How many a simulation makes, or 0 if that is not known."""
        data = self.data or self.model.description
        return len(self.target) if self.is_direct else data.full_size if data else 0

    def stages(self) -> Stages:
        if self.job.keep_data and self.data:  # Its rows have the hidden parts too.
            return Stages(self.job, None, self.summaries if self.model.summary else None)
        data = None if self.is_direct else self.data or self.model.description
        return Stages(self.job, data, self.summaries)

    def warnings(self) -> list[str]:
        if self.data is None or self.job.keep_data:
            return []
        advice = self.model.advice and self.model.advice(self.data.values)
        unused = self.data.warnings(self.summaries, self.job.discrepancy is not None)
        return [*unused, advice] if advice else list(unused)

    def require_outcomes(self, values: Array) -> None:
        """Text that never changes in these rows, but is not the observed text, is no outcome."""
        if self.data is None or self.data is not self.summaries or self.job.keep_data:
            return
        if not any(len(part.categories) > 1 for part in self.data.parts):
            return
        rows = self.data.split(values[~np.isnan(values[:, 0])])
        for part, codes, own in zip(
            self.data.parts, rows, self.data.split(self.target), strict=True
        ):
            if (
                len(part.categories) > 1
                and len(codes) >= _ROWS_TO_SEE_CHANGE
                and (codes == codes[0]).all()
            ):
                mixed = np.ptp(codes[0]) or codes[0, 0] == len(part.categories)
                if mixed and (codes[0] != own).any():
                    raise InputError(
                        f"the simulated and the observed rows have other labels in {part.name!r}, "
                        "so unlike rows would be compared; give both the same, in the same order"
                    )

    def described(self, example: Any, seen: Outputs | None, alike: bool) -> Description:
        """Whole data sets like this simulated one, with the observed values if there are any."""
        outputs, known = self.job.expected.outputs, {}
        if self.data:
            known = {part.name: part.categories for part in self.data.parts if part.categories}
        elif seen and outputs.kind != IRREGULAR:
            rows = 0 if outputs.varying or not alike else rows_in(example)
            outputs = replace(seen, outcomes=outputs.outcomes, varying=outputs.varying, rows=rows)
        outputs = replace(outputs, outcomes=tuple(dict.fromkeys([*outputs.outcomes, *known])))
        found = Description.of(example, self.model.structure, Outputs(outcomes=outputs.outcomes))
        parts = tuple(
            replace(part, values=None, categories=known.get(part.name, ()))
            for part in found.parts
            if not part.categories or part.name in outputs.outcomes
        )
        found = replace(found, parts=parts, outputs=outputs)
        return found.given(self.data) if self.data else found


def with_categories(complete: Description, rows: Array, words: dict[int, str]) -> Description:
    """Text that was not observed gets the next free codes, in place of the workers' own."""
    parts = []
    for part, codes in zip(complete.parts, complete.split_complete(rows), strict=True):
        if part.name in complete.outputs.outcomes:
            keys, places = np.unique(codes[codes < 0], return_inverse=True)
            found = [words[int(key)] for key in keys]
            categories = (*part.categories, *sorted({*found} - {*part.categories}))
            number = {word: code for code, word in enumerate(categories)}
            codes[codes < 0] = np.array([number[word] for word in found], float)[places]
            part = replace(part, categories=categories)
        parts.append(part)
    return replace(complete, parts=tuple(parts))
