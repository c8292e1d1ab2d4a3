"""Users' functions of parameters by name, written for one draw and run on many."""

import inspect
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from likefree.arrays import Array
from likefree.errors import InputError
from likefree.prior.layout import single_draws

_ROWS_TO_VERIFY = 32


class ByName:
    """A function that gets the parameters which its signature names."""

    def __init__(self, function: Callable[..., Any], known: Collection[str], what: str) -> None:
        self.function, self.what = function, what
        try:
            arguments = inspect.signature(function).parameters.values()
        except (TypeError, ValueError):
            raise InputError(f"{what} must be a function of parameters by name") from None
        takes_all = any(argument.kind is argument.VAR_KEYWORD for argument in arguments)
        named = [a for a in arguments if a.kind not in (a.VAR_KEYWORD, a.VAR_POSITIONAL)]
        for argument in named:
            if argument.name not in known and argument.default is argument.empty:
                raise InputError(
                    f"{what} asks for {argument.name!r}, but the parameters that it can have are: "
                    f"{', '.join(known) or 'none'}"
                )
        wanted = {argument.name for argument in named}
        self.names = tuple(name for name in known if takes_all or name in wanted)
        self._takes_arrays = True

    def select(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: values[name] for name in self.names if name in values}

    def each(self, values: Mapping[str, Array], fixed: Mapping[str, Any], count: int) -> list[Any]:
        """The function's result for each draw, one call at a time."""
        results = []
        for draw in single_draws(self.select(values), self.select(fixed), count):
            try:
                results.append(self.function(**draw))
            except Exception as error:
                raise InputError(f"{self.what} fails on the draw {draw}: {error!r}") from error
        return results

    def __call__(self, values: Mapping[str, Array], fixed: Mapping[str, Any], count: int) -> Array:
        """As `each`, but in one call on arrays if that agrees on a sample of the rows."""
        values = self.select(values)
        if self._takes_arrays and count > _ROWS_TO_VERIFY:
            rows = np.linspace(0, count - 1, _ROWS_TO_VERIFY).astype(int)
            sample = {name: value[rows] for name, value in values.items()}
            expected = np.array(self.each(sample, fixed, len(rows)))
            with suppress(Exception), np.errstate(all="ignore"):
                # With draws on the last axis, `means[0]` means what it does for one draw.
                arrays = {name: np.moveaxis(value, 0, -1).copy() for name, value in values.items()}
                results = np.moveaxis(self.function(**arrays, **self.select(fixed)), -1, 0)
                if results.shape == (count, *expected.shape[1:]) and np.allclose(
                    results[rows], expected, rtol=1e-9, atol=0, equal_nan=True
                ):
                    return results
            self._takes_arrays = False
        return np.array(self.each(values, fixed, count))
