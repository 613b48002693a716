"""Keeping a conversation's earlier messages when its text is scored in another form. No torch."""

import json
from collections.abc import Sequence

from msgspec.structs import replace

from inference.format.trace import Turn
from inference.hub.prompt import PromptEncoder
from inference.params import Params
from inference.params.conversation import Message, function_of


def as_transcript(messages: Sequence[Message]) -> str:
    """The messages as plain text, up to where the assistant's reply goes on. A lone question stays bare."""
    if [message.role for message in messages] in ([], ["user"]):
        return "".join(message.content for message in messages)
    opened = messages if messages[-1].role == "assistant" else [*messages, Message("assistant", "")]
    return "\n\n".join(f"{message.role.capitalize()}:\n{_body(message)}" for message in opened)


def _body(message: Message) -> str:
    calls = (json.dumps(function_of(call), ensure_ascii=False) for call in message.tool_calls)
    return "\n".join(filter(None, [message.content, *calls]))


def with_last_question(
    params: Params, turns: list[Turn], question: str, encoder: PromptEncoder
) -> tuple[Params, list[Turn]]:
    """A conversation that is given by id, with another text as the user's last message."""
    ids = list(params.prompt_token_ids or ())
    place = max(place for place, turn in enumerate(turns) if turn.role == "user")
    old = turns[place]
    new_ids = encoder.encode_after(ids[: old.start], question)
    shift = len(new_ids) - (old.end - old.start)
    later = [replace(turn, start=turn.start + shift, end=turn.end + shift) for turn in turns[place + 1 :]]
    return (
        params.with_prompt_ids(ids[: old.start] + new_ids + ids[old.end :]),
        [*turns[:place], replace(old, end=old.end + shift), *later],
    )
