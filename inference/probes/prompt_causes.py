"""How much of a divergence comes from two ways of wrapping one conversation, and what the difference is.

B is measured under its own prompt, then with A's template in place of its own, and then with A's start tokens
too. What each change takes off the mean is its share. What is left is due to the weights and the arithmetic.
"""

import itertools
from collections.abc import Callable
from difflib import SequenceMatcher
from typing import Literal

from inference.errors import InvalidInput
from inference.format.prefixes import shared_length
from inference.format.rounding import rounded_number
from inference.hub.prompt import PromptEncoder
from inference.hub.spec import ModelSpec
from inference.params import Params
from inference.questions.divergence import Cause, PromptDifference, PromptOfA, PromptPart
from inference.servers.served_prompt import served_prompt_ids

# A cause is notable from this many nats, which is more than 8-bit weights give, and this share of the whole.
NOTABLE_KL, NOTABLE_SHARE = 0.005, 0.1
NAMES = {"template": "The template", "start_token": "The start token"}


def prompt_difference(
    prompt: PromptOfA, prompt_of_b: list[int], spec: ModelSpec, mean_under: Callable[[list[int]], float]
) -> PromptDifference | None:
    """None if the prompts are the same, if B was asked something else, or if B cannot read both."""
    encoder, params = spec.encoder, _params_of(prompt)
    theirs = served_prompt_ids(prompt.tokens, prompt.rendered, params, spec, spec.shape.context)
    try:
        if theirs == prompt_of_b and prompt.is_served and prompt.messages:
            # Look inside gave B the server's own prompt.
            ours = encoder.encode_prompt(params)
        elif prompt.is_same_in_b:
            ours = prompt_of_b
        else:
            return None
        if not theirs or not ours or theirs == ours:
            return None
        their_starts, our_starts = _count_starts(theirs, encoder), _count_starts(ours, encoder)
        between = ours[:our_starts] + theirs[their_starts:] or theirs
        whole, with_template, with_both = mean_under(ours), mean_under(between), mean_under(theirs)
    except InvalidInput:
        return None
    who, causes = "the server" if prompt.is_served else "A", []
    if between != ours:
        how = _template_fault(between, ours, params, encoder)
        causes.append(_cause("template", whole - with_template, whole, f"{who} {how}"))
    if between != theirs:
        how = _start_fault(their_starts, our_starts)
        causes.append(_cause("start_token", with_template - with_both, whole, f"{who} {how}"))
    causes.sort(key=lambda cause: cause.kl, reverse=True)
    diff = _diff(theirs, ours, encoder)
    return PromptDifference(diff, rounded_number(with_both), rounded_number(whole), causes)


def _params_of(prompt: PromptOfA) -> Params:
    if not prompt.is_chat:
        return Params(prompt.messages[-1].content if prompt.messages else None, use_chat_template=False)
    extras = prompt.extras
    return Params(
        messages=prompt.messages, tools=extras.tools, chat_template_kwargs=extras.chat_template_kwargs
    )


def _count_starts(ids: list[int], encoder: PromptEncoder) -> int:
    return len(list(itertools.takewhile(lambda token_id: token_id == encoder.bos_id, ids)))


def _cause(kind: Literal["template", "start_token"], kl: float, whole: float, fault: str) -> Cause:
    is_notable = kl >= max(NOTABLE_KL, NOTABLE_SHARE * whole)
    digits = 2 if kl >= 0.1 else 3
    message = (
        f"{NAMES[kind]} accounts for {kl:.{digits}f} of these {whole:.{digits}f} nats: {fault}."
        if is_notable
        else f"{NAMES[kind]} differs, since {fault}, but that explains little or none of the divergence."
    )
    return Cause(kind, rounded_number(kl), is_notable, message)


def _start_fault(theirs: int, ours: int) -> str:
    if theirs > max(ours, 1):
        return "doubles the start token"
    if theirs > ours:
        return "adds a start token that B does not"
    return "has one start token where B doubles it" if theirs else "leaves out the start token"


def _template_fault(theirs: list[int], ours: list[int], params: Params, encoder: PromptEncoder) -> str:
    their_text, our_texts = "".join(_texts(theirs, encoder)), _texts(ours, encoder)
    our_text = "".join(our_texts)
    if their_text == our_text:
        return "splits the same text into other tokens"
    if "".join(their_text.split()) == "".join(our_text.split()):
        return "puts spaces or line breaks in other places"
    says_system = their_text.lower().count("system") - our_text.lower().count("system")
    for turn in encoder.turns(params, ours):
        if "".join(our_texts[turn.start : turn.end]).strip() in their_text:
            continue
        if turn.message is not None:
            return f"leaves out or changes the {turn.role} message"
        if turn.role == "system":
            return "adds no system message" if says_system < 0 else "adds another system message"
    return "adds a system message of its own" if says_system > 0 else "wraps the conversation differently"


def _diff(theirs: list[int], ours: list[int], encoder: PromptEncoder) -> list[PromptPart]:
    """What both begin and end with is set aside first, since a long conversation is nearly all of it."""
    start = shared_length(theirs, ours)
    end = shared_length(theirs[start:][::-1], ours[start:][::-1])
    a, b = _texts(theirs, encoder), _texts(ours, encoder)
    middle_a, middle_b = a[start : len(a) - end], b[start : len(b) - end]
    parts = [PromptPart("".join(a[:start]), None)]
    for tag, a0, a1, b0, b1 in SequenceMatcher(None, middle_a, middle_b).get_opcodes():
        in_a, in_b = "".join(middle_a[a0:a1]), "".join(middle_b[b0:b1])
        parts += (
            [PromptPart(in_a, None)] if tag == "equal" else [PromptPart(in_a, "a"), PromptPart(in_b, "b")]
        )
    parts.append(PromptPart("".join(a[len(a) - end :]), None))
    return [part for part in parts if part.text]


def _texts(ids: list[int], encoder: PromptEncoder) -> list[str]:
    return [token.text for token in encoder.vocabulary.tokens(ids)]
