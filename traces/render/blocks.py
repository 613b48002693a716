"""How a conversation is laid out: a block for each message, and a folded one for the template's own text."""

from collections.abc import Sequence

from msgspec import Struct

from inference.derive.scoring import was_templated
from inference.format.trace import Info, Turn

# Kinds of imported file that only a chat gives.
CHAT_SOURCES = ("OpenAI chat", "OpenAI Responses", "Gemini")


class Block(Struct, frozen=True):
    """The tokens from `start` up to the next block. `role` is None for the markers between messages."""

    start: int
    role: str | None
    is_folded: bool


class GivenMessage(Struct, frozen=True):
    role: str
    text: str

    @property
    def is_code(self) -> bool:
        return self.text.lstrip().startswith(("{", '["', "[{", "```"))


class GivenPrompt(Struct, frozen=True):
    """A prompt whose tokens are not known, or not yet. `reply` is the role of the steps that follow it."""

    messages: list[GivenMessage]
    reply: str


def is_chat(info: Info) -> bool:
    templated = was_templated(info)
    return info.source in CHAT_SOURCES if templated is None else templated


def given_prompt(info: Info) -> GivenPrompt | None:
    """For a trace with no prompt tokens. None if it has no prompt, or a local model is to read plain text."""
    stated = info.params or info.reported
    if stated and stated.messages:
        messages = [GivenMessage(one.role, one.content) for one in stated.messages if one.content]
        # A page's messages are abridged, and `prompt` has the last user message in full.
        last = max((place for place, one in enumerate(messages) if one.role == "user"), default=None)
        if last is not None and info.prompt and info.prompt.startswith(messages[last].text.removesuffix("…")):
            messages[last] = GivenMessage("user", info.prompt)
        return GivenPrompt(messages, "assistant")
    if not info.prompt:
        return None
    if is_chat(info):
        system = [GivenMessage("system", stated.system_prompt)] if stated and stated.system_prompt else []
        return GivenPrompt([*system, GivenMessage("user", info.prompt)], "assistant")
    return (
        GivenPrompt([GivenMessage("prompt", info.prompt)], "output") if info.server or info.source else None
    )


def blocks_of(turns: Sequence[Turn], prompt_length: int) -> list[Block]:
    """Empty where the prompt's messages are not known. The last block holds the steps."""
    blocks: list[Block] = []
    reached = 0
    # An imported archive may give any ranges.
    for turn in turns:
        if not reached <= turn.start < turn.end <= prompt_length:
            continue
        if turn.start > reached:
            blocks.append(Block(reached, None, True))
        blocks.append(Block(turn.start, turn.role, turn.message is None and turn.role == "system"))
        reached = turn.end
    if not blocks:
        return []
    if reached < prompt_length:
        blocks.append(Block(reached, None, True))
    # An answer that the user began goes on in its own block.
    return blocks if blocks[-1].role == "assistant" else [*blocks, Block(prompt_length, "assistant", False)]


def blocks_within(blocks: Sequence[Block], start: int, end: int) -> list[Block]:
    """Those that hold a token from `start` up to `end`, or the one that comes next."""
    earlier = [block for block in blocks if block.start <= start]
    return earlier[-1:] + [block for block in blocks if start < block.start <= end]
