"""What a trace was given before its steps, and what of that another trace never saw. No torch."""

import itertools
from collections.abc import Iterator

from msgspec.structs import replace

from inference.compare.cuts import find_cut
from inference.format.lazy import AnyTrace
from inference.format.trace import ChatExtras, Info
from inference.params.conversation import Message

SYSTEM_ROLES = ("system", "developer")


def conversation_of(trace: AnyTrace) -> tuple[Message, ...]:
    """Its messages. A plain prompt is one from the user, and a prompt given by id is read from its turns."""
    info = trace.info
    stated = info.params or info.reported
    if _is_chat_by_id(info):
        return tuple(_messages_in_turns(trace))
    if stated is not None and stated.messages:
        return stated.messages
    system = (Message("system", stated.system_prompt),) if stated and stated.system_prompt else ()
    return (*system, Message("user", info.prompt)) if info.prompt else system


def extras_of(info: Info) -> ChatExtras | None:
    """None for a conversation that was given by id without them, as in release 1.1.0."""
    if _is_chat_by_id(info):
        return info.chat_extras
    if (stated := info.params or info.reported) is None:
        return ChatExtras()
    emptied = enumerate(replace(message, content="") for message in stated.messages or ())
    messages = {index: message for index, message in emptied if message != Message(message.role, "")}
    return ChatExtras(stated.tools, dict(stated.chat_template_kwargs or {}) or None, messages)


def _is_chat_by_id(info: Info) -> bool:
    return info.params is not None and info.params.prompt_token_ids is not None and bool(info.turns)


def _messages_in_turns(trace: AnyTrace) -> Iterator[Message]:
    texts = [token.text for token in trace.prompt_tokens]
    left = dict((trace.info.chat_extras or ChatExtras()).messages)
    own = (turn for turn in trace.info.turns if turn.message is not None)
    # A prefilled reply and the steps that were kept after it are one message.
    grouped = itertools.groupby(own, lambda turn: (turn.role, turn.role == "assistant" or turn.message))
    for (role, _), group in grouped:
        turns = list(group)
        index = turns[0].message or 0
        # A message that is only a tool call has no turn.
        yield from (left.pop(earlier) for earlier in sorted(left) if earlier < index)
        content = "".join("".join(texts[turn.start : turn.end]) for turn in turns)
        yield replace(left.pop(index, Message(role, "")), role=role, content=content)


def unseen(a: AnyTrace, b: AnyTrace) -> list[str]:
    """A sentence for each trace that lacked some of the other's context. A changed question is no lack."""
    return [*_unseen(a, b, "A", "B"), *_unseen(b, a, "B", "A")]


def _unseen(trace: AnyTrace, other: AnyTrace, name: str, other_name: str) -> Iterator[str]:
    if other.info.params is None:
        # A file need not state all that its model was given.
        return
    ours, theirs = conversation_of(trace), conversation_of(other)
    if _answers_an_unknown_prompt(trace):
        saw = "may have seen another" if theirs else "did not see it"
        yield f"The file of {name} does not hold the prompt that it answered, so {other_name} {saw}."
        return
    if ours and not theirs:
        yield f"{other_name} did not see the prompt of {name}."
        return
    seen = "\n".join(message.content for message in theirs)
    if other.info.params.prompt_token_ids is not None:
        seen += "".join(token.text for token in other.prompt_tokens)
    asked = max((place for place, message in enumerate(ours) if message.role == "user"), default=None)
    shared = {message.content for message in theirs}
    lacking = [
        message.role in SYSTEM_ROLES
        for place, message in enumerate(ours)
        if place != asked and message.content not in shared and message.content.strip() not in seen
    ]
    count, extras = lacking.count(False), extras_of(trace.info)
    has_tools = other.info.params.tools or other.info.params.prompt_token_ids is not None
    parts = [
        *["the system prompt"] * any(lacking),
        *[f"{count:,} earlier message{'s' * (count > 1)}"] * (count > 0),
        *["the tools"] * bool(extras and extras.tools and not has_tools),
        *["the template’s own text (such as tools)"]
        * (extras is None and _lacks_built_in_text(trace, other)),
        *["the start of the prompt"] * _is_only_the_end(seen, trace.info.prompt),
    ]
    if parts:
        listed = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
        yield f"{other_name} did not see {listed} of {name}."


def _lacks_built_in_text(trace: AnyTrace, other: AnyTrace) -> bool:
    texts, theirs = ([token.text for token in side.prompt_tokens] for side in (trace, other))
    built_in = ("".join(texts[turn.start : turn.end]) for turn in trace.info.turns if turn.message is None)
    seen = "".join(theirs)
    return any(text not in seen for text in built_in) and find_cut(trace, other) is None


def _answers_an_unknown_prompt(trace: AnyTrace) -> bool:
    """A first step that has a probability followed something."""
    if trace.info.params is not None or trace.info.prompt or trace.prompt_tokens[:1]:
        return False
    return trace.steps[0].logprob is not None


def _is_only_the_end(prompt: str, whole: str | None) -> bool:
    return bool(prompt and whole and prompt != whole and whole.endswith(prompt))
