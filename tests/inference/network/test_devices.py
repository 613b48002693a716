"""Choosing a device, and its faults. torch's calls to a GPU are stood in for, with its own messages."""

import pytest
import torch

from inference.errors import DeviceLost, InferenceFailed, ModelUnavailable
from inference.network.devices import choose_device
from tests.support.tiny_models import pool_of, save_tiny_model
from tests.support.tracing import assert_exact, trace_of


def failing(model, message):
    def fail(*_):
        raise RuntimeError(message)

    return model.architecture.blocks[1].mlps[0].register_forward_pre_hook(fail)


def test_a_device_that_is_not_there_is_named(tmp_path):
    with pytest.raises(ModelUnavailable, match="device is set to tpu, and this machine has only"):
        pool_of(save_tiny_model("gpt2", tmp_path), device="tpu").get("mine")


def test_auto_passes_over_a_card_that_torch_cannot_run_on(monkeypatch, caplog):
    ones = torch.ones

    def without_kernels(*size, device):
        if device != "cpu":
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
        return ones(*size)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", without_kernels)
    assert choose_device("auto").type == "cpu"
    assert caplog.records[0].device == "cuda" and "no kernel image" in caplog.records[0].reason


def test_running_out_of_memory_fails_that_trace_and_not_the_next(load):
    model = load("tiny-llama", False)
    too_much = (
        model.architecture.blocks[1]
        .mlps[0]
        .register_forward_pre_hook(lambda *_: torch.empty(2**60, dtype=torch.uint8, device=model.device))
    )
    with too_much, pytest.raises(InferenceFailed, match="ran out of memory") as failure:
        trace_of(model)
    assert failure.value.code == "out_of_memory"
    assert_exact(model)


@pytest.mark.parametrize(
    "message",
    [
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "cuDNN error: CUDNN_STATUS_ALLOC_FAILED",
        "Invalid buffer size: 18.00 GiB",
        "Insufficient Memory (00000008:kIOGPUCommandBufferCallbackErrorOutOfMemory)",
    ],
)
def test_each_librarys_words_for_out_of_memory_are_known(load, message):
    model = load("tiny-llama", False)
    with failing(model, message), pytest.raises(InferenceFailed, match="ran out of memory"):
        trace_of(model)


def test_only_a_fault_that_outlasts_its_call_loses_the_device(load, monkeypatch):
    model, message = load("tiny-llama", False), "CUDA error: an illegal memory access was encountered"

    def broken():
        raise RuntimeError(message)

    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    with failing(model, message), pytest.raises(RuntimeError, match="illegal memory"):
        trace_of(model)
    monkeypatch.setattr(torch.cuda, "synchronize", broken)
    with failing(model, message), pytest.raises(DeviceLost):
        trace_of(model)
