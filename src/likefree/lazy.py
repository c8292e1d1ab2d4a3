"""Package exports that load on first use, so that a job imports only what it needs."""

from importlib import import_module
from typing import Any


def load_export(package: str, homes: dict[str, str], name: str) -> Any:
    """The object `name`, from the module of `package` that `homes` gives for it."""
    if name not in homes:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    return getattr(import_module(f"{package}.{homes[name]}"), name)
