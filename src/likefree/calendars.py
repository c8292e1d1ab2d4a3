"""The regular runs of times that some given times may have been taken from."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from likefree.arrays import Array

_MOST_PER_GIVEN = 20


def regular_times(times: Array) -> Iterator[Array]:
    """Runs of months, working days or equal steps that hold all the increasing `times`.

    The shortest comes first. It is `times` itself if none is left out.
    """
    if times.dtype.kind not in "fiuM" or len(times) < 2 or not (times[1:] > times[:-1]).all():
        return
    if times.dtype.kind == "f":
        step = np.diff(times).min()
        ticks = (times - times[0]) / step
        if np.abs(ticks - np.rint(ticks)).max() < 1e-3 and ticks[-1] < _MOST_PER_GIVEN * len(times):
            whole = times[0] + step * np.arange(round(ticks[-1]) + 1)
            whole[np.rint(ticks).astype(int)] = times
            yield whole
        return
    runs = [_even(times)]
    if times.dtype == "M8[D]":
        for months, day in _monthly(times):
            if (run := _even(months)) is not None:
                runs.append(run + day)
        daily, only_weekdays = runs[0], len(times) > 10 and np.is_busday(times).all()
        if daily is not None and daily[1] - daily[0] == np.timedelta64(1, "D") and only_weekdays:
            runs.append(daily[np.is_busday(daily)])
    yield from sorted((run for run in runs if run is not None), key=len)


def usual_times(times: Array) -> Array:
    """The shortest regular run, if the `times` are most of it. Others, as of events, give none."""
    run = next(regular_times(times), times[:0])
    return run if len(run) <= 2 * len(times) else times[:0]


def following_times(times: Array, count: int) -> Array:
    """The `count` times that continue the usual run of the `times`. None do if they have none."""
    if not len(run := usual_times(times)):
        return run
    ahead, steps = np.arange(1, count + 1), np.diff(run)
    if run.dtype == "M8[D]":
        for months, day in _monthly(run):
            return np.asarray(months[-1] + ahead * (months[1] - months[0]) + day)
        if (steps != steps[0]).any():
            return np.asarray(np.busday_offset(run[-1], ahead))
    later = run[-1] + ahead * steps[0]
    return np.asarray(later.round(12) if run.dtype.kind == "f" else later)


def _monthly(days: Array) -> Iterator[tuple[Array, Any]]:
    """Months and one offset from them, if these are the same day of each month, or its last."""
    for months in (days.astype("M8[M]"), days.astype("M8[M]") + 1):
        if ((offsets := days - months) == offsets[0]).all():
            yield months, offsets[0]


def _even(times: Array) -> Array | None:
    ticks = (times - times[0]).astype(np.int64)
    step = np.gcd.reduce(ticks)
    if ticks[-1] // step > _MOST_PER_GIVEN * len(times):
        return None
    return np.asarray(times[0] + np.arange(0, ticks[-1] + 1, step))
