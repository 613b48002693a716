"""Giving memory back, and explaining it when there is none left."""

import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from inference.errors import InferenceFailed

OUT_OF_MEMORY_SIGNS = ("out of memory", "can't allocate memory", "not enough memory")


@contextmanager
def out_of_memory_explained() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        is_typed = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if not is_typed and not any(sign in str(error) for sign in OUT_OF_MEMORY_SIGNS):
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
    # glibc keeps freed blocks for itself unless it is asked for them.
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()
