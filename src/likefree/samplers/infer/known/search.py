"""The search for modes and bad values, which a larger budget takes up where a store left it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from likefree.arrays import Array
from likefree.learning import Mixture, Peaks
from likefree.samplers.infer import outliers
from likefree.samplers.infer.known.modes import Survey, climb_cost, find_modes, has_new_mode
from likefree.samplers.infer.known.screening import implausible, within_bounds
from likefree.samplers.infer.known.terms import Terms

NOTABLE_CHANCE = 0.15  # Four climbs to one mode are just enough.

_SHARE_FOR_SURVEY, _SHARE_FOR_CLIMBS = 0.08, 0.4
_LEAST_PRIOR_DRAWS, _MOST_PRIOR_DRAWS = 8, 20_000
_ROBUST_STARTS = 4


@dataclass
class Search:
    """The `peaks` of the likelihood of the `plausible` values, and the chance of `missing` a mode.

    Attributes:
        robust: Whether bad values were looked for.
        budget: That of the run which looked.
        surveyed: The size of its survey, whose `record` shows a change of the data or noise.
        misfit: Whether they were too many to set aside.
        kept: The plausible values, less any beyond the bounds of the noise.
        start: The density from which sampling starts.
        ridges: One that follows the posterior's curves, once sampling has asked for it.
    """

    peaks: Peaks
    missing: float
    plausible: Array
    robust: bool
    budget: int
    surveyed: int
    record: float
    misfit: bool = False
    kept: Array | None = None
    start: Mixture | None = None
    ridges: Mixture | None = None

    @classmethod
    def of(cls, notes: dict[str, Any]) -> "Search":
        kinds: dict[str, Any] = {"peaks": Peaks, "start": Mixture, "ridges": Mixture}
        return cls(**notes | {k: notes[k] and kind(*notes[k]) for k, kind in kinds.items()})

    @property
    def notes(self) -> dict[str, Any]:
        """As plain values."""
        mixtures = {"start": self.start, "ridges": self.ridges}
        arrays = {
            k: own and [own.shares, own.means, own.covariances] for k, own in mixtures.items()
        }
        return vars(self) | arrays | {"peaks": [*vars(self.peaks).values()]}


def search(terms: Terms, robust: bool, effort: float) -> tuple[Survey, Search]:
    """It leaves out of the `terms` any values that it sets aside.

    A stored search stands until the budget has doubled, but gets more climbs if it is in doubt.
    """
    runner, every, count = terms.runner, terms.kept, int(terms.kept.sum())
    most = outliers.most_outliers(count)
    # Trimming more than may be set aside shows when they are too many.
    trimmed = min(2 * most + 1, (count - runner.model.prior.dimension - 1) // 2) * robust
    trimmed, rounds = max(trimmed, 0), terms.stored.rounds
    held = [own.z for own in rounds if not own.search]
    surveys = [Survey.of(terms, np.vstack(held), trimmed)] if held else []
    earlier = _stored_search(terms, surveys[0], robust) if held else None
    stands = earlier and min(runner.budget / 2, 2 * runner.remaining) < earlier.budget
    if earlier and stands:
        can_climb = _SHARE_FOR_CLIMBS * runner.remaining > climb_cost(terms)
        if earlier.missing <= NOTABLE_CHANCE or not can_climb:
            return surveys[0], _settled(terms, earlier, every)
    size = min(int(effort * _SHARE_FOR_SURVEY * runner.budget), _MOST_PRIOR_DRAWS)
    size = max(min(size - sum(map(len, held)), runner.remaining // 3), _LEAST_PRIOR_DRAWS)
    new = Survey.drawn(terms, size, trimmed)
    survey = Survey.joined(*surveys, new)

    def modes(first: Array) -> Search:
        # Beside earlier climbs, only new starts are new evidence.
        known = earlier.peaks if earlier and (earlier.plausible == terms.kept).all() else None
        own, first = (new, first[:0]) if known else (survey, first)
        scores = own.heights if (terms.kept == every).all() else own.robust
        starts = np.vstack([first, own.starts]), np.append(np.full(len(first), np.inf), scores)
        found = find_modes(terms, *starts, int(_SHARE_FOR_CLIMBS * runner.remaining), known)
        return Search(*found, terms.kept, robust, runner.budget, len(survey), survey.logs.max())

    found = None
    if earlier and stands:
        terms.kept = earlier.plausible
        more = modes(survey.z[:0])
        is_new = has_new_mode(more.peaks, earlier.peaks)
        earlier.peaks, earlier.missing, terms.kept = more.peaks, more.missing, every
        if not is_new:
            return survey, _settled(terms, earlier, every)
        found = more if (more.plausible == every).all() else None
    found = found or modes(_best_stored(terms, 0))
    if trimmed and runner.remaining:
        peaks = found.peaks
        best = survey.starts[np.argsort(-survey.robust)[: round(effort * _ROBUST_STARTS)]]
        starts = peaks.z[np.argsort(-peaks.heights)[:1]], _best_stored(terms, trimmed), best
        out, z = implausible(terms, np.vstack(starts), trimmed, peaks.heights.max(initial=-np.inf))
        found.misfit = len(out) > most and not runner.stopped
        if 0 < len(out) <= most and not runner.stopped:
            terms.kept = every & ~np.isin(np.arange(len(every)), out)
            found = modes(z)
    return survey, _settled(terms, found, every)


def _settled(terms: Terms, found: Search, every: Array) -> Search:
    """The search with the density to sample from first."""
    is_soft, terms.soft = terms.soft, False
    if found.kept is None:
        found.kept = found.plausible
        found.start = found.peaks.distinct().mixture() if len(found.peaks) else None
        if is_soft and found.start:
            found.start, beyond = within_bounds(terms, found.start)
            kept = terms.kept.copy()
            kept[kept] = ~beyond
            if found.robust and np.sum(every & ~kept) <= outliers.most_outliers(every.sum()):
                found.kept = kept
    terms.kept, terms.soft = found.kept, is_soft
    return found


def _stored_search(terms: Terms, survey: Survey, robust: bool) -> Search | None:
    """The latest that found a peak of this likelihood."""
    for found in (Search.of(own.search) for own in reversed(terms.stored.rounds) if own.search):
        is_same = np.isclose(survey.logs[: found.surveyed].max(), found.record, rtol=1e-9)
        keeps_all = not found.misfit and np.all(found.kept == terms.kept)
        if is_same and (found.robust if robust else keeps_all) and len(found.peaks):
            return found
    return None


def _best_stored(terms: Terms, trimmed: int) -> Array:
    """The best stored row, or else one that a run for other data tried last."""
    z, earlier = terms.stored.z, terms.runner.superseded
    if len(z):
        return z[[np.argmax(terms(z, trimmed) - np.sum(z**2, axis=1) / 2)]]
    origin = earlier and earlier.origin()
    return origin["z"][:1] if origin else z
