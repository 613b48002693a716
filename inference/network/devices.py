"""Devices: choosing one, freeing its memory, and turning its faults into errors that a user can read."""

import ctypes
import gc
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from inference.errors import DeviceLost, InferenceFailed, ModelUnavailable
from inference.hub.memory import machine_memory, shortfall

logger = logging.getLogger(__name__)

# In lower case: as the CPU's allocator, CUDA, cuBLAS and cuDNN, and Metal word it.
OUT_OF_MEMORY_SIGNS = (
    *("can't allocate memory", "not enough memory", "bad_alloc"),
    *("out of memory", "out_of_memory", "status_alloc_failed"),
    *("invalid buffer size", "insufficient memory", "outofmemory", "failed to allocate"),
)


def choose_device(name: str) -> torch.device:
    found = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        return torch.device(next(kind for kind, is_there in found.items() if is_there and _runs_on(kind)))
    if not found.get(name.partition(":")[0]):
        usable = ", ".join(kind for kind, is_there in found.items() if is_there)
        raise ModelUnavailable(f"the device is set to {name}, and this machine has only {usable}")
    return torch.device(name)


def total_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return machine_memory()


def require_memory(weight_bytes: int, cache_bytes: int, device: torch.device) -> None:
    """Refuse what could never fit, since on a CPU the system would end the process without a word."""
    holder = "GPU" if device.type == "cuda" else "machine"
    if (sizes := shortfall(weight_bytes, cache_bytes, total_memory(device), holder)) is None:
        return
    if cache_bytes:
        raise InferenceFailed(f"This text is too long. The model's {sizes}.", code="out_of_memory")
    raise ModelUnavailable(f"its {sizes}")


@contextmanager
def device_errors_explained() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if _is_cuda_context_broken():
            raise DeviceLost("The GPU failed, and cannot be used until its process restarts.") from error
        is_typed = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if not is_typed and not any(sign in str(error).lower() for sign in OUT_OF_MEMORY_SIGNS):
            raise
        # The traceback's frames hold the tensors that filled the memory.
        error.__traceback__ = None
        release_memory()
        raise InferenceFailed(
            "The model ran out of memory. Try a shorter text, fewer samples or layers, or a smaller model.",
            code="out_of_memory",
        ) from None


def release_memory() -> None:
    gc.collect()
    return_freed_memory()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()


def return_freed_memory() -> None:
    """glibc keeps freed blocks for itself unless it is asked for them."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _runs_on(kind: str) -> bool:
    """torch calls a card available even when this build has no kernels for it."""
    try:
        x = torch.ones(2, 2, device=kind)
        (x @ x).softmax(dim=-1).sum().item()
    except (RuntimeError, AssertionError) as error:
        reason = str(error).partition("\n")[0]
        logger.warning("device passed over", extra={"device": kind, "reason": reason})
        return False
    return True


def _is_cuda_context_broken() -> bool:
    """After a fault such as an illegal memory access, every CUDA call fails, a mere wait included."""
    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False
