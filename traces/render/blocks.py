"""How a conversation is laid out: a block for each message, and a folded one for the template's own text."""

from collections.abc import Sequence

from msgspec import Struct

from inference.format.trace import Turn


class Block(Struct, frozen=True):
    """The tokens from `start` up to the next block. `role` is None for the markers between messages."""

    start: int
    role: str | None
    is_folded: bool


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
