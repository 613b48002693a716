"""A trace as a file that is strictly schema 2.0.0."""

import math
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC
from itertools import chain
from typing import Any, cast

import msgspec

from inference.errors import Unsupported
from inference.format import document as doc
from inference.format.ablation import mark_model
from inference.format.lazy import AnyTrace, from_index
from inference.format.trace import (
    Activations,
    Attention,
    Choice,
    Distribution,
    Info,
    Lens,
    ReportedSettings,
    Token,
    Trace,
)
from inference.format.validation import encode_checked, validate_trace
from inference.params.conversation import system_message

SidecarRef = Callable[[int], str]
_DEVICES = ("cpu", "cuda", "mps")


def to_document(trace: Trace, sidecar_ref: SidecarRef | None = None) -> dict[str, Any]:
    """The whole file as plain values. `sidecar_ref` gives the link to a step's attention sidecar."""
    return msgspec.json.decode(b"".join(json_chunks(trace, sidecar_ref)))


def json_chunks(trace: Trace, sidecar_ref: SidecarRef | None = None) -> Iterator[bytes]:
    """The file, a validated step at a time. A trace that cannot be written is refused before any is made.

    The tokens and candidates are read in order, and the probes a row at a time, so they may be packed.
    """
    if reason := cannot_export(trace):
        raise Unsupported(reason, code="incomplete_trace")
    if trace.attention and not _has_vectors(trace.attention):
        trace = msgspec.structs.replace(trace, attention=None)
    header = _header(trace)
    encode_checked(header.tokens, doc.PromptTokens, "tokens")
    frame = msgspec.structs.replace(header, tokens=doc.PromptTokens([], []))
    validate_trace(msgspec.to_builtins(frame) | {"steps": []})

    def chunks() -> Iterator[bytes]:
        yield msgspec.json.encode(header)[:-1] + b',"steps":['
        choices = from_index(trace.candidates or [], len(trace.prompt_tokens))
        for number, (token, choice) in enumerate(zip(trace.steps, choices, strict=True)):
            step = _step(trace, number, token, choice, sidecar_ref)
            yield (b",\n" if number else b"\n") + encode_checked(step, doc.WrittenStep, f"step {number}")
        yield b"\n]}\n"

    return chunks()


def cannot_export(trace: AnyTrace) -> str | None:
    """What the strict schema needs and this trace lacks, as a message; None when it can be written.

    The probes are not looked at, so a caller need not load them.
    """
    info, settings = trace.info, _settings(trace.info, len(trace.steps))
    choices = from_index(trace.candidates or [], len(trace.prompt_tokens))
    distributions = (distribution for choice in choices for distribution in (choice.raw, choice.processed))
    sampling = (settings.max_new_tokens, settings.temperature, settings.top_p, settings.sample_top_k)
    needs = {
        "the model's name": (info.model.repository or info.model.alias) is not None,
        "the prompt": info.generated_text is not None,
        "token ids": all(token.token_id is not None for token in chain(trace.prompt_tokens, trace.steps)),
        "the raw and processed distributions with their entropies and ranks": (
            all(map(_is_complete, distributions))
            and len(trace.candidates or ()) == len(trace.prompt_tokens) + len(trace.steps)
        ),
        "the sampling settings": None not in sampling and bool(settings.temperature),
        "the rule that chose the candidates": all((settings.min_k, settings.max_k, settings.mass_threshold)),
        "the time it was made": info.generated_at is not None,
    }
    lacking = [name for name, is_met in needs.items() if not is_met]
    if not lacking:
        return None
    return (
        f"Schema 2.0.0 requires what this trace lacks: {'; '.join(lacking)}. "
        "The CSV and the archive hold what is known. Scoring its text with a local model gives a full trace."
    )


def floored_log(prob: float) -> float:
    return math.log(prob + doc.EPS)


def _is_complete(distribution: Distribution | None) -> bool:
    return (
        distribution is not None
        and bool(distribution.probs)
        and None not in distribution.token_ids
        and None not in (distribution.entropy, distribution.selected_prob, distribution.selected_rank)
    )


def _has_vectors(attention: Attention) -> bool:
    return None not in (attention.q_norm, attention.k_norm, attention.v_norm, attention.qk_alignment_angle)


def _settings(info: Info, steps: int) -> ReportedSettings:
    """The settings as the file states them. The schema has no temperature 0, and no notion of scoring."""
    params = info.params
    if params is None:
        return info.reported or ReportedSettings()
    temperature, top_p, top_k = params.temperature, params.top_p, params.sample_top_k
    if params.is_scoring and not params.score_with_sampler:
        temperature, top_p, top_k = 1.0, 1.0, 0
    elif temperature == 0:
        temperature, top_p, top_k = 1.0, 1.0, 1
    return ReportedSettings(
        max_new_tokens=max(steps, 1 if params.is_scoring else params.max_new_tokens),
        temperature=temperature,
        top_p=top_p,
        sample_top_k=top_k,
        use_chat_template=params.use_chat_template,
        system_prompt=system_message(params.conversation),
        min_k=params.min_k,
        max_k=params.max_k,
        mass_threshold=params.mass_threshold,
    )


def _header(trace: Trace) -> doc.Header:
    info, settings = trace.info, _settings(trace.info, len(trace.steps))
    assert info.generated_at is not None and info.generated_text is not None
    device = (info.device or "").partition(":")[0]
    metadata = doc.Metadata(
        model=mark_model(info.model.repository or info.model.alias or "", info.ablate, info.edits),
        prompt=info.prompt or "",
        generated_text=info.generated_text,
        generated_at=info.generated_at.replace(tzinfo=info.generated_at.tzinfo or UTC).isoformat(),
        generation_params=doc.GenerationParams(
            settings.max_new_tokens, settings.temperature, settings.top_p, settings.sample_top_k
        ),
        probe_config=doc.ProbeConfig(settings.min_k, settings.max_k, settings.mass_threshold, doc.EPS),
        system_prompt=settings.system_prompt,
        use_chat_template=settings.use_chat_template,
        device=device if device in _DEVICES else None,
        dtype=info.dtype,
        vocab_size=info.tokenizer_size,
    )
    prompt = doc.PromptTokens(
        [cast(int, token.token_id) for token in trace.prompt_tokens],
        [token.token for token in trace.prompt_tokens],
    )
    attention = activations = None
    if part := trace.attention:
        attention = doc.AttentionMetadata(
            part.num_layers, part.num_attention_heads, part.num_key_value_heads, part.head_dim, part.layers
        )
    if read := trace.activations:
        activations = doc.ActivationMetadata(
            read.submodules, read.num_layers, read.hidden_dim, info.tokenizer_fingerprint or "", read.layers
        )
    return doc.Header(doc.SCHEMA_VERSION, metadata, prompt, attention, activations)


def _step(
    trace: Trace, number: int, token: Token, choice: Choice, sidecar_ref: SidecarRef | None
) -> doc.Step:
    index = len(trace.prompt_tokens) + number
    offsets = trace.info.text_offsets
    return doc.Step(
        step=number,
        selected=doc.Selected(cast(int, token.token_id), token.token),
        raw=_distribution(choice.raw),
        processed=_distribution(choice.processed),
        token_id=token.token_id,
        decoded_text_offset=offsets[number] if offsets else None,
        logit_lens=_lens(trace.lens, index) if trace.lens else None,
        attention=_attention(trace.attention, index) if trace.attention else None,
        attention_sidecar_ref=sidecar_ref(number) if sidecar_ref and trace.attention else None,
        activations=_activations(trace.activations, index) if trace.activations else None,
    )


def _candidates(ids: Iterable[int], tokens: Iterable[str], probs: Iterable[float]) -> list[doc.Candidate]:
    return [
        doc.Candidate(rank, token_id, token, prob, floored_log(prob))
        for rank, (token_id, token, prob) in enumerate(zip(ids, tokens, probs, strict=True), start=1)
    ]


def _distribution(complete: Any) -> doc.Candidates:
    """`complete` is a `Distribution` that `cannot_export` found to have no unknowns."""
    return doc.Candidates(
        k_used=len(complete.probs),
        entropy=complete.entropy,
        top_mass_used=min(math.fsum(complete.probs), 1.0),
        selected_prob=complete.selected_prob,
        selected_logprob=floored_log(complete.selected_prob),
        selected_rank=complete.selected_rank,
        candidates=_candidates(complete.token_ids, complete.tokens, complete.probs),
    )


def _layers(part: Lens | Attention | Activations, index: int, *tables: Any) -> Iterator[Any]:
    """For token `index`: each layer's number, with its entry in each table."""
    return zip(part.layers, *(table[index - part.first_token] for table in tables), strict=True)


def _lens(lens: Lens, index: int) -> list[doc.LensLayer]:
    tables = (lens.top_ids, lens.top_probs, lens.entropy, lens.selected_rank, lens.selected_prob)
    return [
        doc.LensLayer(layer, _candidates(ids, (lens.vocabulary[i].token for i in ids), probs), *numbers)
        for layer, ids, probs, *numbers in _layers(lens, index, *tables)
    ]


def _attention(part: Attention, index: int) -> list[doc.AttentionLayer]:
    tables = (part.entropy, part.self_weight, part.bos_weight, part.top_positions, part.top_weights)
    vectors = (part.q_norm, part.k_norm, part.v_norm, part.qk_alignment_angle)
    return [
        doc.AttentionLayer(layer, entropy, own, first, list(map(doc.Attended, positions, weights)), *norms)
        for layer, entropy, own, first, positions, weights, *norms in _layers(part, index, *tables, *vectors)
    ]


def _activations(part: Activations, index: int) -> list[doc.Activation]:
    tables = (part.l2_norm, part.mean_abs, part.sparsity, part.top_indices, part.top_values)
    return [
        doc.Activation(layer, name, norm, mean, sparsity, list(map(doc.Neuron, indices, values)))
        for layer, *by_submodule in _layers(part, index, *tables)
        for name, norm, mean, sparsity, indices, values in zip(part.submodules, *by_submodule, strict=True)
    ]
