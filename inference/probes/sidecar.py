"""A step's attention sidecar: each head's row of weights, and its query, key and value, as an .npz file."""

import io
from typing import Any

import numpy as np

from inference.errors import Unsupported
from inference.network.replay import LayerState
from inference.probes.replayer import Replayer
from inference.questions import SidecarQuestion

SIDECAR_VERSION = "2.0.0"
ARRAYS = {"attention_weights": "weights", "q_last": "query", "k_last": "key", "v_last": "value"}


def sidecar(replayer: Replayer, question: SidecarQuestion) -> bytes:
    architecture = replayer.model.architecture
    layers = [layer for layer in question.layers if layer in architecture.attention_layers]
    if not layers:
        raise Unsupported("None of the layers that this trace probed has attention.")
    arrays: dict[str, Any] = {
        "schema_version": SIDECAR_VERSION,
        "step": question.step,
        "num_attention_heads": architecture.num_heads,
        "num_key_value_heads": architecture.num_kv_heads,
        "head_dim": architecture.head_dim,
        "captured_layers": layers,
    }
    for layer_arrays in replayer.collect(_last_rows, layers, up_to=question.position):
        arrays |= layer_arrays
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def _last_rows(state: LayerState) -> dict[str, np.ndarray]:
    return {
        f"layer_{state.layer}_{name}": getattr(state.attention, field)[:, -1].float().cpu().numpy().copy()
        for name, field in ARRAYS.items()
    }
