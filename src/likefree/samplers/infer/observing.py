"""From what the runner or a table holds to the features that are learned from."""

from dataclasses import dataclass, replace

import numpy as np

from likefree.arrays import Array
from likefree.description import Description
from likefree.learning import Features, median_and_mad, structure_of
from likefree.samplers.importance import Stage

# Of a column's spread under the prior. Data in single precision or six digits match this closely.
_PRECISION = 1e-6
_ROWS_TO_FIT, _ROWS_TO_TEST = 1500, 1000


@dataclass(frozen=True)
class Observer:
    """Treats simulations as the `observed` row was treated, and takes their features.

    `description` is None for a user's summaries. The places `outliers` are gaps to the learners. A
    simulator without noise gets `jitter`, or the rounds would narrow until only the error of
    arithmetic was left to learn from.
    """

    description: Description | None
    observed: Array
    outliers: tuple[int, ...]
    features: Features
    target: Array
    jitter: Array | None

    @classmethod
    def fit(
        cls,
        values: Array,
        z: Array,
        observed: Array,
        description: Description | None,
        noiseless: bool = False,
    ) -> "Observer":
        """From simulations of the prior, and the observed row."""
        jitter = None
        if noiseless and (continuous := (values != np.rint(values)).any(axis=0)).any():
            jitter = _PRECISION * continuous * median_and_mad(values)[1]
        blank = cls(description, observed, (), Features(()), observed, jitter)
        return blank.without((), description.rounded(values) if description else values, z)

    def without(self, outliers: tuple[int, ...], values: Array, z: Array) -> "Observer":
        """With these places set aside, and features that suit the recorded `values`."""
        new, values, z = replace(self, outliers=outliers), values[:_ROWS_TO_FIT], z[:_ROWS_TO_FIT]
        # A value that was set aside must not decide what the others can be.
        example = np.where(new.kept, self.observed, values[0])
        if self.description is None:
            features = Features.of_summaries(np.vstack([values, example]), np.flatnonzero(new.kept))
        else:
            features = Features.fit(values, z, example, new.tables, self.description.structure)
        return replace(new, features=features, target=features(example[None])[0])

    @property
    def kept(self) -> Array:
        return ~np.isin(np.arange(len(self.observed)), self.outliers)

    @property
    def tables(self) -> list[Array]:
        assert self.description is not None
        return [np.where(np.isin(t, self.outliers), -1, t) for t in self.description.tables]

    def found_tables(self, values: Array) -> list[Array]:
        """`tables`, but that a flat vector may be several series, or rows if `values` agree."""
        if any((table < 0).any() for table in self.tables):
            return self.tables

        def is_found(table: Array, kind: str, given: Array) -> bool:
            if kind == "sample" and table.shape != given.shape:
                return structure_of(values[:, table.T]) == "sample"
            return kind == "series" and table.shape[1] > given.shape[1]

        pairs = zip(self.features.tables, self.tables, strict=True)
        return [t.places if is_found(t.places, t.kind, given) else given for t, given in pairs]

    def structures(self, stage: Stage) -> list[tuple[str | None, int]]:
        """What these simulations show each table to be, as in `structure_of`, and its width."""
        if self.description is None or len(stage.z) < 20:
            return []
        stated, found, values = self.description.structure, [], stage.values[:_ROWS_TO_TEST]
        for table, given in zip(self.found_tables(values), self.tables, strict=True):
            whole = table[(table >= 0).all(axis=1)]
            kind = stated or (structure_of(values[:, whole.T]) if whole.size else None)
            # A layout whose positions still differ was only an aid to learning.
            found.append((kind, (table if kind else given).shape[1]))
        return found

    def record(self, stage: Stage, rng: np.random.Generator) -> Stage:
        values = stage.values
        if self.jitter is not None:
            values = values + self.jitter * rng.standard_normal(values.shape)
        return replace(
            stage, values=self.description.rounded(values) if self.description else values
        )

    def featured(self, stage: Stage) -> Stage:
        return replace(stage, values=self.features(stage.values))
