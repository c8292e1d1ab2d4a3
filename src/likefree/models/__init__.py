"""Ready models: `NAME(data, **priors)` is sized to `data`, with good summaries and weak priors.

A keyword replaces a prior or fixes a parameter: `rosenblatt(x, loc=0, scale=1)`.
"""

from typing import Any

from likefree.lazy import load_export

_HOMES = {
    "rosenblatt": "samples",
    "gandk": "samples",
    "normal": "samples",
    "poisson_ratio": "nuisance",
    "neyman_scott": "nuisance",
    "fgn": "series",
    "arfima": "series",
    "rosenblatt_noise": "series",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    return load_export(__name__, _HOMES, name)


def __dir__() -> list[str]:
    return sorted(__all__)
