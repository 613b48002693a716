"""The tokens before two traces' compared steps, aligned wherever they spell the same text. No torch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from inference.compare.alignment import Alignment, Layout
from inference.compare.changes import Change
from inference.compare.cuts import Cut, Letter
from inference.errors import InvalidInput
from inference.format.lazy import LazyTrace
from inference.format.trace import Info, ModelRef, Token


@dataclass(frozen=True)
class Prompts:
    """`alignment` takes those tokens as its steps. A span that one trace was run without is left out."""

    alignment: Alignment
    whole: Alignment

    def pairs(self) -> Iterator[tuple[int, int]]:
        """The positions of the tokens that start at the same place."""
        return ((self._position("a", i), self._position("b", j)) for i, j in self.alignment.matched())

    def changes(self) -> Iterator[Change]:
        """Its steps count back from each trace's step 0, so those of a prompt are negative."""
        a, b = self.alignment.a, self.alignment.b
        for text, in_a, in_b in self.alignment.stretches():
            steps = self._steps("a", in_a), self._steps("b", in_b)
            yield Change(text, *steps, a.logprob_of(in_a), b.logprob_of(in_b))

    def _position(self, side: Letter, index: int) -> int:
        cut = self.whole.cut
        return index if cut is None or cut.side == side else cut.in_source(index)

    def _steps(self, side: Letter, indices: range) -> tuple[int, int]:
        start = self._position(side, indices.start) - getattr(self.whole, side).prompt_length
        return start, start + len(indices)


def align_prompts(whole: Alignment) -> Prompts | None:
    """None if the two prompts are different texts."""
    a, b = _earlier(whole.a, "a", whole.cut), _earlier(whole.b, "b", whole.cut)
    has_same_ids = (
        whole.mode == "token_id"
        and len(a) == len(b)
        and all(x.token_id == y.token_id for x, y in zip(a, b, strict=True))
    )
    info = Info(ModelRef(), tokenizer_fingerprint="shared" if has_same_ids else None)
    try:
        alignment = Alignment(LazyTrace(info, [], a), LazyTrace(info, [], b))
    except InvalidInput:
        return None
    return Prompts(alignment, whole) if has_same_ids or alignment.a.text == alignment.b.text != "" else None


def _earlier(layout: Layout, side: Letter, cut: Cut | None) -> Sequence[Token]:
    trace = layout.trace
    if cut is None or cut.side == side:
        return trace.prompt_tokens
    tokens = [*trace.prompt_tokens, *trace.steps[: layout.first]]
    return tokens[: cut.start] + tokens[cut.end :]
