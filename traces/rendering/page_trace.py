"""What a trace page is given before it loads any bulky part: `Trace` in `static/js/lib/types.js`."""

from msgspec import Struct

from inference.format.trace import Info, Token
from traces.rendering.blocks import Block
from traces.rendering.windows import Window


class PageTrace(Struct, frozen=True):
    id: str | None
    title: str
    caption: str
    status: str
    info: Info | None
    tokens: list[Token]
    prompt_length: int
    parts: list[str]
    cannot_rerun: str | None = None
    # Of a long text, `tokens` holds only this window.
    window: Window | None = None
    # The first surprising token past the window, going round at the end.
    next_surprise: int | None = None
    cannot_branch: str | None = None
    # Of a conversation. Empty for any other text.
    blocks: list[Block] = []
    # Of a branch: the step from which its user put tokens in. Those before it were kept.
    branch_step: int | None = None

    @property
    def shown_prompt(self) -> list[Token]:
        return self.tokens[: max(0, self.prompt_length - (self.window.start if self.window else 0))]

    @property
    def shown_steps(self) -> list[Token]:
        return self.tokens[len(self.shown_prompt) :]

    @property
    def step_count(self) -> int:
        return (self.window.count if self.window else len(self.tokens)) - self.prompt_length
