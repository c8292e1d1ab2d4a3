"""A model: a simulator, a prior and a summary."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from likefree.arrays import Array, finite_array
from likefree.data import (
    NUMERIC,
    agree,
    as_dates,
    describe_shapes,
    map_arrays,
    named_arrays,
    names_of,
    normal_form,
    rows_in,
    summary_arrays,
)
from likefree.description import Description, Part, Structure
from likefree.errors import InputError
from likefree.noise import Noisy, names_taken
from likefree.outputs import Outputs
from likefree.prior import Prior

Function = Callable[..., Any]


class Model:
    """A simulator with a prior on its parameters.

    Args:
        simulator: `simulator(rng, **parameters)` returns one data set.
        prior: A `Prior`, or the mapping that makes one.
        noise: `noise(output, **parameters)` returns the SciPy distribution of the data, given the
            simulator's output, or a dict of them. Each function gets the parameters that it names.
        summary: `summary(data)` returns a vector. Without it, data are compared as they are.
        batched: Random parameters, the data and the summary have a leading axis of draws.
        failures: Exceptions that reject one simulation and do not stop the run.
        direct: `direct(rng, **parameters)` draws the summary without making the data.
        threadsafe: The simulator may run on several threads at once, so all cores are used.
        derived: Functions of parameters that may be asked for by name. One with a leading
            argument of its own, `{"Q": lambda p, A, B: ...}`, is named as in "Q(0.99)".
        structure: "sample" for independent draws, "series" for a stationary one, or "strata" for
            rows with levels of their own. Checks and model choice then know how to look at them.
        summary_names: What each summary is called in a check.
        loglikelihood: `loglikelihood(data, **parameters)` for a batch of draws, for `lf.exact`.
        sized_to: A data set of the shape that is simulated. Other shapes are then refused at once.
        name: What results call the model.
        usual_interest: The parameters that the command line reports unless others are named.
    """

    def __init__(
        self,
        simulator: Function,
        prior: Prior | Mapping[str, Any],
        *,
        noise: Function | None = None,
        summary: Function | None = None,
        batched: bool = False,
        failures: type[Exception] | Sequence[type[Exception]] = (),
        direct: Function | None = None,
        threadsafe: bool = False,
        derived: Mapping[str, Function] | None = None,
        structure: Structure | None = None,
        summary_names: Sequence[str] | None = None,
        loglikelihood: Function | None = None,
        sized_to: Any = None,
        name: str | None = None,
        usual_interest: Sequence[str] = (),
    ) -> None:
        self.prior = prior if isinstance(prior, Prior) else Prior(prior)
        name = name or getattr(simulator, "__name__", "model")
        if noise is not None:
            simulator = Noisy(simulator, noise, self.prior.layout, batched)
        names_taken(simulator, list(self.prior.entries), "the simulator", "rng", every=True)
        if summary is not None and not callable(summary):
            raise InputError(f"summary must be a function of one data set, not {summary!r}")
        self.failures = tuple(failures) if isinstance(failures, Sequence) else (failures,)
        if not all(isinstance(f, type) and issubclass(f, Exception) for f in self.failures):
            raise InputError(f"failures must be exception classes, not {failures!r}")
        self.simulator, self.summary, self.batched = simulator, summary, batched
        self.direct, self.threadsafe, self.loglikelihood = direct, threadsafe, loglikelihood
        self.derived, self.structure = dict(derived or {}), structure
        self.summary_names = None if summary_names is None else tuple(summary_names)
        self.description, self.outputs = None, Outputs()
        if sized_to is not None:
            parts = tuple(replace(p, values=None) for p in Description.of(sized_to).parts)
            self.description = Description(parts)
            self.outputs = replace(Outputs.of(sized_to), rows=rows_in(sized_to))
        self.name: str = name
        self.usual_interest = tuple(usual_interest)
        if not set(self.usual_interest) <= set(self.prior.entries):
            raise InputError(f"usual_interest must list parameters, not {usual_interest!r}")
        self.has_default_summary = False  # If the user did not pick it, `choose` may replace it.
        self.compared: Array | None = None  # The places that a summary built for gaps looks at.
        self.rebuilt: Function | None = None  # Makes a built-in model anew, for other data.
        self.advice: Function | None = None  # What to do instead, for data that do not suit it.
        self._checked_summary: Function | None = None

    def __repr__(self) -> str:
        return f"Model({self.name}, {self.prior!r})"

    def with_summary(self, summary: Function | None, names: Sequence[str] | None = None) -> "Model":
        """The same simulator and prior, seen through another summary."""
        other = copy.copy(self)
        other.summary, other.direct, other.has_default_summary = summary, None, False
        other.compared = None
        other.rebuilt = other.advice = None
        other.summary_names = None if names is None else tuple(names)
        if summary is None and self.outputs.varying:
            other.outputs = replace(self.outputs, varying=())
        return other

    def with_prior(self, prior: Prior) -> "Model":
        """The same simulator, with other priors on the same parameters."""
        other = copy.copy(self)
        other.prior = prior
        if isinstance(self.simulator, Noisy):
            other.simulator = self.simulator.with_layout(prior.layout)
        return other

    def as_random(self) -> "Model":
        """The same model with noise, whose likelihood has been found not to be known."""
        other = self.with_prior(self.prior)
        assert isinstance(other.simulator, Noisy)
        other.simulator.is_random = True
        return other

    @property
    def has_length_summary(self) -> bool:
        """Whether the summary is not the user's, but stands for data of varying length."""
        return bool(self.outputs.varying) and hasattr(self.summary, "varying")

    def with_outputs(self, outputs: Outputs, observed: Any = None) -> "Model":
        """The same model, with what a run has seen of its simulator's outputs."""
        other = copy.copy(self)
        other.outputs = outputs
        if outputs.varying and (self.summary is None or self.has_length_summary):
            from likefree.lengths import LengthAndShape

            parts = () if observed is None else Description.of(observed, None, outputs).parts
            other.summary = LengthAndShape.of(outputs, parts, self.batched)
        return other

    def is_unsettled_by(self, observed: Any) -> bool:
        """Whether these data have names or labels whose meaning only a simulation can show."""
        named = bool(names_of(observed)) and not isinstance(observed, Mapping)
        return not self.outputs.kind and (named or bool(Description.of(observed).labels))

    def allows_for(self, found: Description) -> bool:
        """Whether these data have no gaps but those that `direct` and the summary leave out."""
        if not found.has_gaps:
            return True
        return self.compared is not None and bool(found.observed[self.compared].all())

    def describe(self, observed: Any, any_shape: bool = False) -> Description:
        """The observed data, as far as this simulator is known to return them."""
        found = Description.of(observed, self.structure, self.outputs)
        if not (found.parts or self.summary):  # Text alone must be the outcome.
            text = [k for k, a in named_arrays(found.data) if as_dates(a).dtype.kind == "U"]
            found = Description.of(
                observed, self.structure, replace(self.outputs, outcomes=(*text,))
            )
        is_nothing = observed is None or (isinstance(observed, tuple | dict) and not observed)
        # No values at all may be what happened, if a simulation can be that short.
        if is_nothing or (
            found.parts and not found.full_size and (self.batched or self.description)
        ):
            raise InputError("the observed data are empty")
        if found.full_size and not found.size:
            raise InputError("every value of the observed data is missing")
        for part in found.parts:
            if part.values is not None and np.isinf(part.values).any():
                what = f"{part.name!r} of the observed data" if part.name else "the observed data"
                finite_array(np.where(np.isnan(part.values), 0, part.values), what)
        if self.description and not any_shape:
            self.description.without_hidden(found).require_match(found)
        return found

    def summarise(
        self, observed: Any, found: Description | None = None
    ) -> tuple[Array, Description]:
        """The observed data's summary as a flat vector, and a description of it as it came.

        Summaries that the gaps make NaN are gaps themselves. `found` is `describe(observed)`.
        """
        found = found or self.describe(observed)
        if self.summary is None:
            if not found.parts:
                raise InputError("the data must be numbers or text, or the model needs a summary")
            return found.values[found.observed], found
        form, data, summary = self._apply_summary(found, observed)
        if not (arrays := summary_arrays(summary)):
            raise InputError("the summary must return numbers")
        if self.batched and any(array.shape[:1] != (1,) for array in arrays):
            raise InputError(
                "with batched=True the summary must keep the leading axis, but for a batch of "
                f"one data set it has shape {describe_shapes(tuple(a.shape for a in arrays))}"
            )
        flat = np.concatenate(arrays, axis=None, dtype=float)
        if found.parts and not found.full_size and not np.isfinite(flat).all():
            raise InputError("the observed data are empty")
        if found.has_gaps and np.isnan(flat).all():
            raise InputError(
                "the observed data have missing values, which make the summary NaN; have it skip "
                "them, as np.nanmean does, or give the model no summary"
            )
        finite_array(
            np.where(np.isnan(flat), 0, flat) if found.has_gaps else flat,
            "the summary of the observed data",
        )
        if self.batched and self.summary is not self._checked_summary:
            self._require_rows_apart(data, flat)
            self._checked_summary = self.summary
        parts = tuple(Part.of("", array, {}) for array in arrays)
        return flat[~np.isnan(flat)], Description(parts, data=summary, outputs=Outputs.of(form))

    def _require_rows_apart(self, data: Any, target: Array) -> None:
        """A forgotten `axis` makes one data set's summary depend on the others in its batch."""

        def first_row(batch: Any) -> Array:
            assert self.summary is not None
            summaries = summary_arrays(self.summary(copy.deepcopy(batch)))
            return np.concatenate([array[0] for array in summaries], axis=None)

        def doubled(array: Array) -> Array:
            return np.concatenate([array, 2 * array + 1 if array.dtype.kind in NUMERIC else array])

        try:
            with np.errstate(all="ignore"):
                beside = first_row(map_arrays(doubled, data))
        except Exception:
            return  # The made-up neighbour is not data that the summary can take.
        if not agree(beside, target, data) and np.array_equal(
            first_row(data), target, equal_nan=True
        ):
            raise InputError(
                "with batched=True the summary of one data set must not depend on the others in "
                "its batch; give every mean, sum or maximum in it an axis"
            )

    def _apply_summary(self, found: Description, observed: Any) -> tuple[Any, Any, Any]:
        """The first form of the data that the summary takes, what it was passed, and its result."""
        assert self.summary is not None
        causes, blank = [], None
        for form in self.outputs.forms(observed, found.data, found.labels.values()):
            data = map_arrays(lambda a: a[None], normal_form(form)) if self.batched else form
            try:
                result = form, data, self.summary(copy.deepcopy(data))
            except Exception as error:
                causes.append(error)
                continue
            # A frame's own functions skip NaN, and the simulator may yet turn out to return one.
            in_doubt = found.has_gaps and isinstance(form, dict) and not self.outputs.kind
            if not (in_doubt and all(np.isnan(a).all() for a in summary_arrays(result[2]))):
                return result
            blank = blank or result
        if blank:
            return blank
        cause = causes[0]
        raise InputError(f"the summary fails on the observed data: {cause!r}") from cause
