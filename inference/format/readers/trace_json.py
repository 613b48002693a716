"""Trace JSON 2.x, ours and Token-Heatmap's."""

import re
from collections.abc import Callable, Hashable, Iterator
from itertools import pairwise
from operator import attrgetter
from typing import Any

from msgspec import Raw
from msgspec.structs import asdict, replace

from inference.format import document as doc
from inference.format.ablation import unmark_model
from inference.format.archive import Saved
from inference.format.readers.alignment import LOST, align, running_texts
from inference.format.readers.assembly import plain_text
from inference.format.readers.consistency import check_trace
from inference.format.readers.epsilon import best_logprob, best_prob
from inference.format.readers.limits import MAX_TOKENS, BadFile, check_count, quote
from inference.format.readers.records import Record, decode
from inference.format.readers.response import parse_time
from inference.format.readers.spelling import is_marker, piece_of
from inference.format.trace import (
    Activations,
    Attention,
    Choice,
    Distribution,
    Info,
    Lens,
    ModelRef,
    Piece,
    ReportedSettings,
    Token,
    Trace,
)
from inference.format.validation import unknown_fields

_VECTOR_FIELDS = ("q_norm", "k_norm", "v_norm", "qk_alignment_angle")


def recognises(record: Record) -> bool:
    return "schema_version" in record.fields or {"metadata", "steps"} <= record.fields.keys()


def read(record: Record) -> Saved:
    _check_kind(record)
    header = record.decode(doc.Header)
    others = {
        name: decode(json, Any, record.place) for name, json in record.fields.items() if name != "steps"
    }
    left_out = unknown_fields(others)
    steps = list(_read_steps(record, left_out))
    try:
        trace = _build(header, steps, left_out)
        check_trace(trace)
    except BadFile as error:
        raise BadFile(f"{record.place}: {error}") from error
    return Saved(trace)


def _check_kind(record: Record) -> None:
    stated = bytes(record.fields.get("schema_version", b"2")).decode().strip('"')
    if "alignment" in record.fields:
        raise BadFile(f"{record.place}: this is an activation diff. Import the two traces, and compare them.")
    if not re.fullmatch(r"2(\..*)?", stated):
        raise BadFile(f"{record.place}: schema_version is {quote(stated)}, and only version 2.x can be read.")
    if "steps" not in record.fields:
        raise BadFile(f"{record.place}: the trace has no steps.")


def _read_steps(record: Record, left_out: set[str]) -> Iterator[doc.Step]:
    """One at a time, since a step as plain values takes many times the memory."""
    listed = decode(record.fields["steps"], list[Raw], f"{record.place}, at steps")
    check_count(len(listed), MAX_TOKENS, "tokens")
    for number, json in enumerate(listed):
        place = f"{record.place}, step {number}"
        step = decode(json, doc.Step, place)
        if step.step != number:
            raise BadFile(
                f"{place}: it says that it is step {step.step}, so steps are missing or out of order."
            )
        left_out |= unknown_fields(decode(json, Any, place), "step")
        yield step


def _build(header: doc.Header, steps: list[doc.Step], left_out: set[str]) -> Trace:
    metadata, prompt = header.metadata, header.tokens
    start, offsets = len(prompt.prompt_tokens), [step.decoded_text_offset for step in steps]
    if len(prompt.prompt_token_ids) != start:
        raise BadFile(f"There are {start} prompt_tokens but {len(prompt.prompt_token_ids)} prompt_token_ids.")
    check_count(start + len(steps), MAX_TOKENS, "tokens")
    known_offsets = None if None in offsets else [offset or 0 for offset in offsets]
    named = [*map(doc.Selected, prompt.prompt_token_ids, prompt.prompt_tokens), *(s.selected for s in steps)]
    tokens = _tokens(named, metadata.generated_text, known_offsets)
    known_bytes = {token.token_id: token.bytes for token in tokens if token.bytes}
    choices = [
        Choice(raw=_distribution(step.raw, known_bytes), processed=_distribution(step.processed, known_bytes))
        for step in steps
    ]
    scored = [_with_numbers(token, step.raw) for token, step in zip(tokens[start:], steps, strict=True)]
    warnings = list(_warnings(steps, left_out))
    name, ablate = unmark_model(metadata.model)
    activation_metadata = header.activation_metadata
    info = Info(
        model=ModelRef(repository=name),
        basis="raw",
        reported=ReportedSettings(
            **asdict(metadata.generation_params),
            **asdict(metadata.probe_config),
            use_chat_template=metadata.use_chat_template,
            system_prompt=metadata.system_prompt,
        ),
        source="trace JSON",
        prompt=metadata.prompt or None,
        text=plain_text(scored),
        generated_text=metadata.generated_text,
        text_offsets=known_offsets,
        ablate=ablate,
        generated_at=parse_time(metadata.generated_at),
        device=metadata.device,
        dtype=metadata.dtype,
        tokenizer_size=metadata.vocab_size,
        tokenizer_fingerprint=activation_metadata.tokenizer_fingerprint if activation_metadata else None,
    )
    lens = _read_lens(steps, start, known_bytes, warnings)
    attention = _read_attention(steps, start, header.attention_metadata, warnings)
    activations = _read_activations(steps, start, activation_metadata, warnings)
    info = replace(info, warnings=warnings)
    return Trace(info, tokens[:start], scored, [Choice()] * start + choices, lens, attention, activations)


def _tokens(named: list[doc.Selected], text: str, offsets: list[int] | None) -> list[Token]:
    """The file's labels were decoded one by one, so their running text comes from `generated_text`."""
    fit = align([token.token.encode() for token in named], text)
    texts, special = running_texts(fit.pieces), {i for i in fit.absent if is_marker(named[i].token)}
    if fit.unsure and offsets:
        # Where the cuts of a long run of partial characters are not certain, the offsets still give them.
        first = len(named) - len(offsets)
        slices = [text[start:end] for start, end in pairwise([*offsets, len(text)])]
        plain = ("" if index in special else texts[index] for index in range(first, len(named)))
        if "".join(slices) == "".join(plain):
            texts[first:] = [texts[i] if i in special else cut for i, cut in enumerate(slices, start=first)]
    return [
        Token(
            token.token_id,
            token.token,
            texts[index],
            bytes=None
            if index in fit.unsure or LOST not in token.token
            else piece_of(fit.pieces[index]).bytes,
            special=index in special,
        )
        for index, token in enumerate(named)
    ]


def _with_numbers(token: Token, raw: doc.Candidates) -> Token:
    top = max(raw.candidates, key=lambda candidate: candidate.prob, default=None)
    return replace(
        token,
        logprob=best_logprob(raw.selected_prob, raw.selected_logprob),
        rank=raw.selected_rank,
        entropy=max(raw.entropy, 0.0),
        top_logprob=best_logprob(top.prob, top.logprob) if top else None,
    )


def _distribution(listed: doc.Candidates, known_bytes: dict[Any, str]) -> Distribution:
    candidates = sorted(listed.candidates, key=lambda candidate: candidate.rank)
    ids: list[int | None] = [candidate.token_id for candidate in candidates]
    return Distribution(
        token_ids=ids,
        tokens=[candidate.token for candidate in candidates],
        probs=[best_prob(candidate.prob, candidate.logprob) for candidate in candidates],
        entropy=max(listed.entropy, 0.0),
        selected_prob=best_prob(listed.selected_prob, listed.selected_logprob),
        selected_rank=listed.selected_rank,
        bytes={place: known_bytes[i] for place, i in enumerate(ids) if i in known_bytes},
    )


def _warnings(steps: list[doc.Step], left_out: set[str]) -> Iterator[str]:
    if left_out:
        names = ", ".join(name[:40] for name in sorted(left_out)[:20])
        yield f"These fields are not part of schema {doc.SCHEMA_VERSION}, and were left out: {names}."
    if any(isinstance(step.attention_sidecar_ref, str) for step in steps):
        yield "The file links to attention sidecars. Links inside a file are never opened."


def _read_lens(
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


def _read_attention(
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


def _read_activations(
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
