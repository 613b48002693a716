"""How much memory this machine has, and whether a model can fit it."""

import os
from pathlib import Path

# The least that a model needs besides its weights: torch itself, and the tensors of one pass.
WORKING_BYTES = 700 * 10**6
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def machine_memory() -> int:
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.is_file() else "max"
    return installed if limit == "max" else min(installed, int(limit))


def shortfall(weight_bytes: int, cache_bytes: int, total: int, holder: str = "machine") -> str | None:
    """The sizes, in words that follow "its", if they could never fit `total` bytes."""
    if weight_bytes + cache_bytes + WORKING_BYTES <= total:
        return None
    return (
        f"weights take {weight_bytes / 1e9:.1f} GB and running it "
        f"{(cache_bytes + WORKING_BYTES) / 1e9:.1f} GB more, "
        f"but this {holder} has {total / 1e9:.1f} GB of memory"
    )
