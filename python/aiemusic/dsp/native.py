"""The native core, and which instruction set it runs on."""

import os
from importlib import import_module
from typing import Any

native: Any = import_module(".._core", __package__)

# For diagnosis and benchmarks: AIEMUSIC_SIMD=AVX2 keeps the core off anything wider.
if os.environ.get("AIEMUSIC_SIMD"):
    native.use_target(os.environ["AIEMUSIC_SIMD"].upper())


def simd_target() -> str:
    """Highway's name for the instruction set in use, such as "AVX3" (AVX-512) or "NEON"."""
    return str(native.target())
