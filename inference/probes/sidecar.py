"""A step's attention sidecar: each head's row of weights, and its query, key and value, as an .npz file."""

import io
from typing import Any

import numpy as np

from inference.errors import Unsupported
from inference.probes.replayer import Replayer
from inference.questions import SidecarQuestion
from inference.questions.parts import NO_ATTENTION

SIDECAR_VERSION = "2.0.0"


def sidecar(replayer: Replayer, question: SidecarQuestion) -> bytes:
    architecture = replayer.model.architecture
    layers = [layer for layer in question.layers if layer in architecture.attention_layers]
    if not layers:
        raise Unsupported(NO_ATTENTION)
    arrays: dict[str, Any] = {
        "schema_version": SIDECAR_VERSION,
        "step": question.step,
        "num_attention_heads": architecture.num_heads,
        "num_key_value_heads": architecture.num_kv_heads,
        "head_dim": architecture.head_dim,
        "captured_layers": layers,
    }
    for layer_arrays in replayer.collect(
        _last_rows, layers, up_to=question.position, start=question.position
    ):
        arrays |= layer_arrays
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def _last_rows(state: Any) -> dict[str, np.ndarray]:
    seen = state.attention
    arrays = {"q_last": seen.query, "k_last": seen.key, "v_last": seen.value}
    return {
        f"layer_{state.layer}_{name}": values[:, -1].float().cpu().numpy().copy()
        for name, values in ({"attention_weights": seen.weights(0, 1)} | arrays).items()
    }
