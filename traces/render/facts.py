"""How a trace was made, in a few words each, and a title for one that was given none."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from inference.format.ablation import spell_ablations, spell_edits
from inference.format.model_size import HALF_PRECISIONS
from inference.format.trace import Info, ReportedSettings
from inference.params import Ablation, Params
from inference.params.edits import Edit
from traces.render.abridging import clipped

NAMED_EDITS = 3
NAMED_VALUES = 3
SITE_NAMES = {
    "resid_pre": "layer {layer}’s input",
    "head": "head {layer}.{head}",
    "attn_out": "attention {layer}",
    "neuron": "neuron {layer}.{index}",
    "mlp_out": "MLP {layer}",
    "resid_post": "layer {layer}’s output",
}
OP_NAMES = {"zero": "zeroed", "mean": "set to its mean", "patch": "patched", "add": "steered"}
DEFAULT_TITLE_LENGTH = 80
STEERING_TEXT_LENGTH = 120


@dataclass(frozen=True)
class Badge:
    text: str
    tone: str


def facts(info: Info) -> list[str]:
    """The model, then the settings that shaped the text: "gpt2", "temperature 0.8", "seed 7"."""
    model = [info.model.alias or info.model.repository or "unknown model", *precision_facts(info.dtype)]
    settings = info.params or info.reported
    if settings is None:
        return model
    found = [*model, *_conversation_facts(settings)]
    if settings.response_format:
        found.append("JSON schema" if "json_schema" in settings.response_format else "JSON object")
    if isinstance(settings, Params) and settings.is_scoring:
        sampler = _sampler_facts(settings) if settings.score_with_sampler else []
        return [*found, "scored, not sampled", *sampler]
    seed = [f"seed {settings.seed}"] if settings.seed is not None and settings.temperature != 0 else []
    stops = [f"stop {_quoted(settings.stop)}"] if settings.stop else []
    return [*found, *_sampler_facts(settings), *stops, *seed]


def precision_facts(dtype: str | None) -> list[str]:
    """Half precision can move a probability by 0.1 or more, so it is said beside the model's name."""
    name = (dtype or "").removeprefix("torch.")
    return [f"computed in {name}"] * (name in HALF_PRECISIONS)


def _conversation_facts(settings: Params | ReportedSettings) -> Iterator[str]:
    if settings.messages:
        yield counted(len(settings.messages), "message")
        if settings.messages[-1].role == "assistant":
            yield "prefilled reply"
    if settings.tools:
        yield counted(len(settings.tools), "tool")
    for name, value in list((settings.chat_template_kwargs or {}).items())[:NAMED_VALUES]:
        yield f"{name[:40]} {_quoted([value])}"


def _sampler_facts(settings: Params | ReportedSettings) -> list[str]:
    filters = [
        settings.temperature is not None and f"temperature {settings.temperature:g}",
        settings.top_p not in (None, 1) and f"top-p {settings.top_p:g}",
        settings.sample_top_k and f"top-k {settings.sample_top_k}",
        settings.min_p and f"min-p {settings.min_p:g}",
    ]
    adjustments = [
        settings.repetition_penalty not in (None, 1) and f"penalty {settings.repetition_penalty:g}",
        settings.presence_penalty and f"presence penalty {settings.presence_penalty:g}",
        settings.frequency_penalty and f"frequency penalty {settings.frequency_penalty:g}",
        settings.logit_bias and f"bias on {counted(len(settings.logit_bias), 'token')}",
    ]
    named = [*(["greedy"] if settings.temperature == 0 else filters), *adjustments]
    return [fact for fact in named if isinstance(fact, str)]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _quoted(values: Sequence[object]) -> str:
    """The first few, as JSON, so that a line break or a space can be seen."""
    short = [f"{one[:20]}…" if isinstance(one, str) and one[20:] else one for one in values[:NAMED_VALUES]]
    return ", ".join(json.dumps(one, ensure_ascii=False) for one in short) + ", …" * bool(
        values[NAMED_VALUES:]
    )


def badges(info: Info) -> list[Badge]:
    """What must be said wherever the trace is shown, as its numbers are not the plain model's own."""
    found = []
    if info.ablate:
        found.append(Badge(f"Ablated: {_ablation_names(info.ablate)}", "warning"))
    if edits := info.params.edits if info.params else info.edits:
        more = f"; and {len(edits) - NAMED_EDITS} more" if edits[NAMED_EDITS:] else ""
        found.append(Badge(f"Edited: {'; '.join(map(_edit_name, edits[:NAMED_EDITS]))}{more}", "warning"))
    if info.server is not None:
        found.append(Badge(f"Reported by a server: {info.server}", "info"))
    if info.source is not None:
        found.append(Badge(f"Imported: {info.source}", "info"))
    return found


def caption(info: Info) -> str:
    """All that a reader of a figure needs to make it again."""
    model, *settings = facts(info)
    seed = info.params.seed if info.params else None
    edits = info.params.edits if info.params else ()
    words = [
        info.model.repository or model,
        info.model.revision and f"revision {info.model.revision[:12]}",
        *settings,
        seed is not None and f"seed {seed}",
        info.ablate and f"ablated {spell_ablations(info.ablate)}",
        info.edits and f"edited {spell_edits(info.edits)}",
        *(f"steered{texts}" for edit in edits[:NAMED_EDITS] if (texts := _steering_texts(edit))),
        info.server and f"reported by a server ({info.server})",
        info.source and f"imported from {info.source}",
    ]
    return " · ".join(dict.fromkeys(word for word in words if isinstance(word, str)))


def _ablation_names(ablate: tuple[Ablation, ...]) -> str:
    """Parts that are off from the same position are named together."""
    groups: dict[int, list[str]] = {}
    for part in ablate:
        name = f"MLP {part.layer}" if part.mlp else f"head {part.layer}.{part.head}"
        groups.setdefault(part.from_position, []).append(name)
    return "; ".join(
        ", ".join(names) + (f" from position {start}" if start else "") for start, names in groups.items()
    )


def _edit_name(edit: Edit) -> str:
    """Such as "head 9.6 patched at position 10", or "layer 6’s input steered ×4 toward “Love”"."""
    name = f"{SITE_NAMES[edit.site].format_map(vars(edit))} {OP_NAMES[edit.op]}"
    if edit.op == "add":
        name += f" ×{edit.strength:g}{_steering_texts(edit)}"
    if edit.positions is None:
        return name + (f" from position {edit.from_position}" if edit.from_position else "")
    first, *others = edit.positions
    return name + (f" at {len(edit.positions)} positions" if others else f" at position {first}")


def _steering_texts(edit: Edit) -> str:
    """Such as " toward “Love”, away from “Hate”". Empty for texts that were given as token ids."""

    def spell(texts: Sequence[object]) -> str:
        more = f" and {len(texts) - 1} more" if texts[1:] else ""
        return f"“{clipped(str(texts[0]), STEERING_TEXT_LENGTH)}”{more}"

    sides = (("toward", edit.plus), ("away from", edit.minus))
    return ",".join(f" {side} {spell(texts)}" for side, texts in sides if texts and isinstance(texts[0], str))


def default_title(params: Params) -> str:
    """The start of the text, on one line. For a conversation that is its last user message."""
    first = params.messages[0].content if params.messages else ""
    text = (params.last_prompt or params.continuation or first)[: 10 * DEFAULT_TITLE_LENGTH]
    line = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).strip()
    if len(line) > DEFAULT_TITLE_LENGTH:
        line = line[:DEFAULT_TITLE_LENGTH].rsplit(" ", 1)[0] + "…"
    if params.prompt_token_ids and not line:
        return f"A prompt of {len(params.prompt_token_ids)} token ids"
    return line or "Untitled trace"
