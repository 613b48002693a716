"""The probes of a trace file, turned from a list for each step into the tables that are stored."""

from collections.abc import Callable, Hashable
from operator import attrgetter
from typing import Any

from inference.format import document as doc
from inference.format.readers.epsilon import best_prob
from inference.format.trace import Activations, Attention, Lens, Piece

_VECTOR_FIELDS = ("q_norm", "k_norm", "v_norm", "qk_alignment_angle")


def read_lens(
    steps: list[doc.Step], first_token: int, known_bytes: dict[Any, str], warnings: list[str]
) -> Lens | None:
    rows = _even_rows(
        [step.logit_lens for step in steps], attrgetter("layer_idx"), "The logit lens", warnings
    )
    if rows is None:
        return None
    labels = {top.token_id: top.token for row in rows for cell in row for top in cell.top_k}
    return Lens(
        first_token=first_token,
        layers=[cell.layer_idx for cell in rows[0]],
        final_norm=None,
        top_ids=_table(rows, lambda cell: [top.token_id for top in cell.top_k]),
        top_probs=_table(rows, lambda cell: [best_prob(top.prob, top.logprob) for top in cell.top_k]),
        entropy=_table(rows, lambda cell: max(cell.entropy, 0.0)),
        selected_rank=_table(rows, attrgetter("selected_token_rank")),
        selected_prob=_table(rows, lambda cell: min(cell.selected_token_prob, 1.0)),
        vocabulary={token_id: Piece(label, known_bytes.get(token_id)) for token_id, label in labels.items()},
    )


def read_attention(
    steps: list[doc.Step], first_token: int, shape: doc.AttentionMetadata | None, warnings: list[str]
) -> Attention | None:
    rows = _even_rows([step.attention for step in steps], attrgetter("layer"), "Attention", warnings)
    if rows is None:
        return None
    if shape is None:
        warnings.append("Attention was left out, since the file has no attention_metadata.")
        return None
    tables = {name: _table(rows, attrgetter(name)) for name in _VECTOR_FIELDS}
    vectors = {name: None if any(None in row for row in table) else table for name, table in tables.items()}
    if None in vectors.values():
        warnings.append(
            "The file has no Q, K and V norms or angle. Schema 2.0.0 requires them, "
            "so this trace's JSON export has no attention."
        )
    return Attention(
        first_token=first_token,
        layers=[cell.layer for cell in rows[0]],
        num_layers=shape.num_layers,
        num_attention_heads=shape.num_attention_heads,
        num_key_value_heads=shape.num_key_value_heads,
        head_dim=shape.head_dim,
        entropy=_table(rows, lambda cell: max(cell.entropy, 0.0)),
        self_weight=_table(rows, lambda cell: min(cell.self_weight, 1.0)),
        bos_weight=_table(rows, lambda cell: min(cell.bos_weight, 1.0)),
        top_positions=_table(rows, lambda cell: [top.position for top in cell.top_positions]),
        top_weights=_table(rows, lambda cell: [min(top.weight, 1.0) for top in cell.top_positions]),
        head_scores=None,
        **vectors,
    )


def read_activations(
    steps: list[doc.Step], first_token: int, shape: doc.ActivationMetadata | None, warnings: list[str]
) -> Activations | None:
    place = attrgetter("layer", "submodule")
    rows = _even_rows([step.activations for step in steps], place, "Activations", warnings)
    if rows is None:
        return None
    # Token-Heatmap leaves the two `captured_` lists empty, so the steps say what was captured.
    layers = sorted({cell.layer for cell in rows[0]})
    submodules = list(dict.fromkeys(cell.submodule for cell in steps[0].activations or ()))
    if shape is None or len(rows[0]) != len(layers) * len(submodules):
        warnings.append("Activations were left out: activation_metadata, or a layer's submodule, is missing.")
        return None
    by_place = [{place(cell): cell for cell in row} for row in rows]

    def table(read: Callable[[doc.Activation], Any]) -> list[list[list[Any]]]:
        return [[[read(row[layer, name]) for name in submodules] for layer in layers] for row in by_place]

    return Activations(
        first_token=first_token,
        layers=layers,
        submodules=submodules,
        num_layers=shape.num_layers,
        hidden_dim=shape.hidden_dim,
        l2_norm=table(attrgetter("l2_norm")),
        mean_abs=table(attrgetter("mean_abs")),
        sparsity=table(lambda cell: min(cell.sparsity, 1.0)),
        top_indices=table(lambda cell: [top.index for top in cell.top_neurons]),
        top_values=table(lambda cell: [top.value for top in cell.top_neurons]),
    )


def _even_rows(
    by_step: list[Any], place: Callable[[Any], Hashable], name: str, warnings: list[str]
) -> list[list[Any]] | None:
    """Each step's entries in order, provided that all steps have the same ones, once each."""
    if not any(by_step):
        return None
    rows = [sorted(entries or (), key=place) for entries in by_step]  # type: ignore[arg-type]
    places = list(dict.fromkeys(map(place, rows[0])))
    for number, row in enumerate(rows):
        if list(map(place, row)) != places:
            warnings.append(
                f"{name}: step {number} differs from step 0 in its layers, so it was all left out."
            )
            return None
    return rows


def _table(rows: list[list[Any]], read: Callable[[Any], Any]) -> list[list[Any]]:
    return [list(map(read, row)) for row in rows]
