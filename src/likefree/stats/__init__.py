"""Distributions and random processes that SciPy lacks."""

from typing import Any

from likefree.lazy import load_export

# No module may share an export's name: importing it would replace the export.
_HOMES = {
    "rosenblatt": "rosenblatt_distribution",
    "gandk": "gandk_distribution",
    "gandk_quantile": "gandk_distribution",
    "fgn": "long_memory_gaussian",
    "fgn_autocovariance": "long_memory_gaussian",
    "arfima": "long_memory_gaussian",
    "rosenblatt_sum": "long_memory_rosenblatt",
    "rosenblatt_sum_variance": "long_memory_rosenblatt",
    "rosenblatt_sum_cumulants": "long_memory_rosenblatt",
    "rosenblatt_noise": "long_memory_rosenblatt",
    "rosenblatt_process": "long_memory_rosenblatt",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    return load_export(__name__, _HOMES, name)


def __dir__() -> list[str]:
    return sorted(__all__)
