"""The floating-point type for a CPU's matrix products."""

from functools import cache

import torch
from llvmlite.binding import get_host_cpu_features


@cache
def fastest_dtype() -> torch.dtype:
    """Matrix products in bfloat16 are several times faster where the CPU has them, and far slower elsewhere."""
    return torch.bfloat16 if get_host_cpu_features().get("avx512bf16") else torch.float32
