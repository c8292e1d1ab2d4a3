"""What every built-in model does with its arguments."""

import numbers
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial, wraps
from typing import Any, Literal, TypeVar

import numpy as np

from likefree.arrays import Array, finite_array
from likefree.calendars import usual_times
from likefree.description import Description
from likefree.errors import InputError
from likefree.model import Model
from likefree.outputs import Outputs
from likefree.prior import Univariate, as_distribution

POSITIVE = (0, np.inf)

Builder = TypeVar("Builder", bound=Callable[..., Model])


def reads(form: Literal["sample", "series", "pair", "matrix"]) -> Callable[[Builder], Builder]:
    """State the form of data that a builder takes, for those who read them from a file.

    Its models can then be `rebuilt` for other data.
    """

    def state(builder: Builder) -> Builder:
        @wraps(builder)
        def build(*arguments: Any, **options: Any) -> Model:
            model: Model = builder(*arguments, **options)
            options.pop("data", None)
            model.rebuilt = partial(_rebuilt, build, arguments[1:], options)
            return model

        build.reads = form  # type: ignore[attr-defined]
        return build  # type: ignore[return-value]

    return state


def _rebuilt(build: Callable[..., Model], arguments: Any, options: Any, data: Any) -> Model:
    return build(data, *arguments, **options)


def build_model(name: str, family: Any, prior: Any, data: Any, **derived: Any) -> Model:
    """The model whose batched functions and traits are the attributes of `family`.

    Those leave out the gaps of the `data`, which are arrays in the form that it simulates.
    """
    model = Model(
        family.simulate,
        prior,
        summary=family.summary,
        batched=True,
        direct=family.direct,
        threadsafe=True,
        derived=derived,
        structure=family.structure,
        summary_names=family.summary_names,
        loglikelihood=getattr(family, "loglikelihood", None),
        sized_to=data,
        name=name,
        usual_interest=getattr(family, "usual_interest", ()),
    )
    model.has_default_summary, model.compared = True, Description.of(data).observed
    model.advice = getattr(family, "advice", None)
    return model


def with_gaps(data: Any, what: str = "the data") -> Array:
    """The numbers of an array or a frame, with NaN at the gaps.

    The times that its dates leave out are gaps too.
    """
    outputs = Outputs("array")
    values, labels, _ = outputs.arrange(data)
    if (run := next(filter(len, map(usual_times, labels.values())), None)) is not None:
        values = replace(outputs, rows=len(run)).arrange(data)[0]
    gaps = (
        np.isnan(values) if isinstance(values, np.ndarray) and values.dtype.kind == "f" else False
    )
    return np.where(
        gaps, np.nan, finite_array(np.where(gaps, 0, values) if np.any(gaps) else values, what)
    )


def varying_values(model: str, data: Any, least: int) -> tuple[Array, Array]:
    """At least `least` values of one column that are not all the same, and the column itself."""
    column = with_gaps(data)
    if column.size not in column.shape and column.ndim:
        raise InputError(f"{model} needs one column of values, not data of shape {column.shape}")
    values = column[~np.isnan(column)]
    if values.size < least:
        raise InputError(f"{model} needs at least {least} values, and the data have {values.size}")
    if values.min() == values.max():
        raise InputError(f"{model} needs data that vary, and every value is {values.min():g}")
    return values, column.ravel()


def closed_up(rows: Any, seen: Array) -> Array:
    """One data set or a row for each, without the places that are not `seen`."""
    table = np.reshape(rows, (-1, len(seen)))
    table = table if seen.all() else table[:, seen]
    return table[0] if np.ndim(rows) == 1 else table


def merge_priors(
    model: str,
    defaults: Mapping[str, Any],
    priors: Mapping[str, Any],
    limits: Mapping[str, tuple[float, float]],
) -> dict[str, Any]:
    """The user's `priors` over the model's `defaults`, in the order of the defaults.

    `limits` gives the closed range in which a parameter has a meaning. A fixed value or a prior
    that reaches outside it is refused, and so is a scale (a range from 0 to infinity) fixed at 0.
    """
    for name in priors:
        if name not in defaults:
            raise InputError(
                f"{model} has no parameter {name!r}: its parameters are {', '.join(defaults)}"
            )
    merged = {**defaults, **priors}
    for name, (lowest, highest) in limits.items():
        reach = _range(merged[name], name)
        if reach.size and (lowest, highest) == POSITIVE and reach.max() <= 0:
            raise InputError(f"{name} of {model} must be positive, not {reach.max():g}")
        if reach.size and not lowest <= reach.min() <= reach.max() <= highest:
            given = " to ".join(f"{end:g}" for end in np.unique([reach.min(), reach.max()]))
            raise InputError(
                f"{name} of {model} must lie between {lowest:g} and {highest:g}, "
                f"but it was given {given}"
            )
    return merged


def per_draw(*parameters: Any) -> tuple[Array, ...]:
    """Random and fixed parameters alike, with one value for each draw."""
    return np.broadcast_arrays(*(np.array(p, dtype=float, ndmin=1, copy=None) for p in parameters))


def rescale(samples: Array, loc: Array, scale: Array) -> Array:
    """loc + scale × each row, in place. A scale that is not positive gives NaN."""
    samples *= np.where(scale > 0, scale, np.nan)[:, None]
    samples += loc[:, None]
    return samples


def _range(prior: Any, name: str) -> Array:
    """The extreme values that a prior can take, or none if they depend on other parameters."""
    if isinstance(distribution := as_distribution(prior, name), Univariate):
        return np.concatenate(distribution.support, axis=None)
    if isinstance(prior, numbers.Real | list | tuple | np.ndarray):
        return finite_array(prior, "a fixed parameter")
    return np.empty(0)
