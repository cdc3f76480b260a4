"""Who computes a batch. Each module here is imported only when it is chosen."""

from importlib import import_module
from inspect import signature
from typing import Any

from .base import Answer, Backend, Estimator, Timing
from .capabilities import Capabilities, Refusal, Shape

__all__ = [
    "BACKENDS",
    "DESIGN_OPTIONS",
    "Answer",
    "Backend",
    "Capabilities",
    "Estimator",
    "Refusal",
    "Shape",
    "Timing",
    "load",
]

BACKENDS = {"cpu": "CpuBackend", "emulator": "EmulatorBackend", "xrt": "XrtBackend"}
# The option of each back end that an endpoint "name:value" sets.
DESIGN_OPTIONS = {"emulator": "design", "xrt": "xclbin"}


def load(name: str, **options: Any) -> Backend:
    """Starts the back end called `name`; `options` go to its constructor."""
    if name not in BACKENDS:
        raise ValueError(f"the back end must be one of {', '.join(BACKENDS)}, got {name!r}")
    backend = getattr(import_module(f".{name}", __name__), BACKENDS[name])
    known = signature(backend).parameters
    if unknown := options.keys() - known:
        raise ValueError(
            f"the {name} back end has no option {min(unknown)!r}; "
            f"it has {', '.join(known) or 'none'}"
        )
    return backend(**options)
