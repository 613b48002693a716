"""Trace JSON 2.x, ours and Token-Heatmap's."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import msgspec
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
from inference.format.readers.records import Record, decode, unexpected
from inference.format.readers.response import moment
from inference.format.readers.spelling import is_marker, piece_of
from inference.format.readers.trace_probes import read_activations, read_attention, read_lens
from inference.format.trace import Choice, Distribution, Info, ModelRef, ReportedSettings, Token, Trace
from inference.format.validation import unknown_fields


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
        try:
            plain = msgspec.json.decode(json)
            step = msgspec.convert(plain, doc.Step, strict=False)
        except msgspec.DecodeError as error:
            raise unexpected(place, error) from error
        if step.step != number:
            raise BadFile(
                f"{place}: it says that it is step {step.step}, so steps are missing or out of order."
            )
        left_out |= unknown_fields(plain, "step")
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
        generated_at=moment(metadata.generated_at),
        device=metadata.device,
        dtype=metadata.dtype,
        tokenizer_size=metadata.vocab_size,
        tokenizer_fingerprint=activation_metadata.tokenizer_fingerprint if activation_metadata else None,
    )
    lens = read_lens(steps, start, known_bytes, warnings)
    attention = read_attention(steps, start, header.attention_metadata, warnings)
    activations = read_activations(steps, start, activation_metadata, warnings)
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
