"""Comparing observed data with a table, whose simulations knew nothing of their gaps."""

from dataclasses import replace
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from likefree.arrays import Array, finite_array
from likefree.data import (
    NUMERIC,
    map_arrays,
    map_parts,
    named_arrays,
    names_of,
    normal_form,
    summary_arrays,
)
from likefree.description import Description, as_sample, codes, whole_rows
from likefree.errors import InputError
from likefree.outputs import Outputs

if TYPE_CHECKING:
    from likefree.results.table import Table


def observed_row(table: "Table", observed: Any) -> Array:
    """A value for each of the table's summaries, or NaN if that one was not observed."""
    model, simulated = table.model, table.description
    if model is not None and model.summary is not None:
        found = model.describe(observed)
        if simulated:
            simulated.without_hidden(found).require_match(found)
        return model.summarise(observed, found)[1].values
    if model is None and table.summary_names and (names := names_of(observed)):
        if missing := [name for name in table.summary_names if name not in names]:
            raise InputError(f"the observed summaries lack {', '.join(missing)}")
        observed = [np.ravel(normal_form(observed[name])) for name in table.summary_names]
    elif simulated and table.is_raw and (model or (names_of(observed) and simulated.outputs.names)):
        found = (
            model.describe(observed) if model else Description.of(observed, None, simulated.outputs)
        )
        return _matched(simulated, found, Outputs.of(observed)).values
    elif model is not None:
        return model.describe(observed).values
    row = normal_form(observed)
    if isinstance(row, dict):  # A frame of one row, for a table whose summaries have no names.
        row = normal_form(np.asarray(observed))
    gaps = np.isnan(row) if isinstance(row, np.ndarray) and row.dtype.kind == "f" else np.False_
    values = finite_array(np.where(gaps, 0, row) if gaps.any() else row, "the observed summary")
    return np.where(gaps, np.nan, values).ravel()


def summaries_given(table: "Table", observed: Any) -> Array:
    """The table's summaries, made again if the summary must see the observed data's gaps."""
    model = table.model
    if (
        model is None
        or model.summary is None
        or model.allows_for(found := model.describe(observed))
    ):
        return table.summaries
    if table.data is None or table.description is None:
        raise InputError(
            "the observed data have missing values, and the table's summaries are of complete "
            "data; make the table with data=True, or fit the model itself"
        )
    parts = {part.name: part for part in table.description.given(found).parts}

    def concealed(name: str, array: Array) -> Any:
        if name not in parts:
            return array
        gaps = ~parts[name].observed.reshape(array.shape[1:])
        if gaps.all() and name not in {part.name for part in found.parts}:
            return None
        whole = array if array.dtype.kind in NUMERIC else array.astype(object)
        return np.where(gaps, np.nan, whole) if gaps.any() else array.copy()

    data = map_parts(concealed, table.data)
    if isinstance(found.data, dict):
        data = {key: data[key] for key in found.data if key in data}
    if model.batched:
        arrays = summary_arrays(model.summary(data))
        return np.hstack([array.reshape(len(table), -1) for array in arrays], dtype=float)
    rows = (map_arrays(itemgetter(row), data) for row in range(len(table)))
    results = (model.summary(next(model.outputs.forms(None, row))) for row in rows)
    return np.array([np.concatenate(summary_arrays(r), axis=None) for r in results], float)


def in_observed_codes(table: "Table", found: Description) -> Array:
    """A raw table's values at the observed places, with text in the observed data's codes."""
    if table.description is None or not any(part.categories for part in found.parts):
        return table.summaries
    known = {part.name: np.array(part.categories) for part in table.description.parts}
    pairs = zip(found.parts, found.split(table.summaries), strict=True)
    return np.hstack(
        [p.coded(known[p.name][v.astype(int)]) if p.categories else v for p, v in pairs]
    )


def observed_sample(table: "Table", observed: Any) -> Description:
    outputs = table.description.outputs if table.description else Outputs()
    if not outputs.kind:
        outputs = replace(Outputs.of(table.data, batched=True), outcomes=outputs.outcomes)
    found = Description.of(observed, None, outputs)
    outputs.require_match(Outputs.of(observed), found.data, found.unused)
    return found


def samples_like(table: "Table", observed: Description) -> Array:
    """The table's data sets as samples with the observed one's columns, and without its gaps."""
    arrays = dict(named_arrays(table.data))
    if all(part.name in arrays for part in observed.parts):
        chosen = [part.coded(arrays[part.name]) for part in observed.parts]
    else:
        chosen = [array for array in arrays.values() if array.dtype.kind in NUMERIC]
    if len(chosen) > 1 and isinstance(table.data, tuple):
        raise InputError("a discrepancy compares one sample, and the table's data are several")
    samples = chosen[0] if len(chosen) == 1 else as_sample(chosen, None)
    if observed.has_gaps and samples.shape[1] == len(whole := whole_rows(observed.sample())):
        return samples[:, whole]
    return samples


def _matched(simulated: Description, found: Description, given: Outputs) -> Description:
    """The simulated parts with the observed values, and text in the table's own codes."""
    simulated.outputs.require_match(given, found.data, found.unused)
    simulated.without_hidden(found).require_match(found)
    arrays, known = dict(named_arrays(found.data)), {p.name: p.categories for p in simulated.parts}
    parts = (
        replace(part, values=codes(arrays[part.name], known.get(part.name, ())))
        if part.categories
        else part
        for part in found.parts
    )
    return simulated.given(replace(found, parts=tuple(parts)))
