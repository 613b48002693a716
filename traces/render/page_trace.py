"""What a trace page is given before it loads any bulky part, and the windows of a long text."""

import bisect
from collections.abc import Sequence

from msgspec import Struct

from inference.format.trace import Info, Token
from traces.render.blocks import Block

WINDOW_TOKENS = 2048
# For the tokens' own text, as markup and as data. Their numbers and tags take about as much again.
WINDOW_TEXT_BYTES = 600_000
# A window may run over by this many tokens, so as not to end inside a character.
OVERRUN_TOKENS = 3


class Window(Struct, frozen=True):
    """Tokens `start` up to `end`, of `count`. `earlier` and `later` are where its neighbours start."""

    start: int
    end: int
    count: int
    earlier: int | None
    later: int | None

    @property
    def last(self) -> int:
        return self.end - 1

    @property
    def neighbours(self) -> list[tuple[str, int]]:
        links = (("← Earlier", self.earlier), ("Later →", self.later))
        return [(text, token) for text, token in links if token is not None]


class WindowCutter:
    """Given each token in turn, it notes where windows start."""

    def __init__(self) -> None:
        self.starts = [0]
        self.count = 0
        self._bytes = 0
        self._is_inside_character = False

    def add(self, token: Token) -> None:
        held, size = self.count - self.starts[-1], _page_bytes(token)
        is_full = held >= WINDOW_TOKENS or (held > 0 and self._bytes + size > WINDOW_TEXT_BYTES)
        may_run_over = self._is_inside_character and held < WINDOW_TOKENS + OVERRUN_TOKENS
        if is_full and not (may_run_over and self._bytes <= WINDOW_TEXT_BYTES):
            self.starts.append(self.count)
            self._bytes = 0
        self.count += 1
        self._bytes += size
        self._is_inside_character = not token.text


def place_of(starts: Sequence[int], index: int) -> int:
    """Which window holds this token."""
    return bisect.bisect_right(starts, index) - 1


def window_at(starts: Sequence[int], place: int, count: int) -> Window:
    """In a comparison, one side's window may be empty."""
    start, end = starts[place], starts[place + 1] if place + 1 < len(starts) else count
    earlier = starts[place_of(starts, start - 1)] if start else None
    return Window(start, end, count, earlier, end if end < count else None)


def _page_bytes(token: Token) -> int:
    """At most: "<" is escaped three times over, and a line break has a tag of its own."""
    if token.text == token.token and token.text.isprintable() and token.bytes is None:
        return 16 * len(token.text)
    return 33 * max(len(token.token), len(token.text)) + 3 * len(token.bytes or "")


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
