"""Which steps of two traces belong together. No torch.

With one tokenizer, step is set against step. With two, a token of one may be a mere fragment of the
other's, so numbers compare only over stretches of text at whose ends both have a token boundary.
Steps of one trace that the other holds in its prompt are passed over.
"""

import bisect
import itertools
from array import array
from collections.abc import Iterator
from typing import Literal, NamedTuple

from inference.compare.cuts import find_cut
from inference.errors import InvalidInput
from inference.format.lazy import AnyTrace
from inference.format.trace import Token

Mode = Literal["token_id", "position"]
Pair = tuple[int | None, int | None]


class Stretch(NamedTuple):
    """The steps of each trace that spell one piece of text."""

    text: str
    a: range
    b: range


class Layout:
    """Where a trace's steps lie in its text, in columns that stay small for a long one.

    Step `i` spells `text[offsets[i] : offsets[i + 1]]`.
    """

    def __init__(self, trace: AnyTrace, other: AnyTrace) -> None:
        self.trace = trace
        self.prompt_length = len(trace.prompt_tokens)
        # The first step that is compared.
        self.first = 0
        self.ids: list[int | None] = []
        self.logprobs: list[float | None] = []
        # Special tokens' spellings, by step. They take no room in the text.
        self.special: dict[int, str] = {}
        self._is_inside_character = bytearray()
        lengths, previous = array("q"), None
        for step, token in enumerate(trace.steps):
            self.ids.append(token.token_id)
            self.logprobs.append(token.logprob)
            self._is_inside_character.append(previous is not None and _continues(previous, token))
            lengths.append(0 if token.special else len(token.text))
            if token.special:
                self.special[step] = token.token
            previous = token
        self.count, info = len(lengths), trace.info
        # As the trace states them, which is from the start of its prompt.
        self.stated_offsets = info.text_offsets or array("q", itertools.accumulate(lengths[:-1], initial=0))
        self.text, origin = info.text, self.stated_offsets[0]
        if lent_first_token(trace) and not other.info.prompt:
            self.text, origin = info.generated_text or "", 0
        elif not info.text_offsets and sum(lengths) != len(self.text):
            self.text = "".join(token.text for token in trace.steps if not token.special)
        starts = (offset - origin for offset in self.stated_offsets)
        self.offsets = array("q", itertools.accumulate(itertools.chain(starts, [len(self.text)]), max))

    def place(self, step: int) -> int:
        """How far into the compared text a step starts."""
        return self.offsets[step] - self.offsets[self.first]

    def text_of(self, steps: range) -> str:
        return self.text[self.offsets[steps.start] : self.offsets[steps.stop]]

    def logprob_of(self, steps: range) -> float | None:
        logprobs = self.logprobs[steps.start : steps.stop]
        if len(logprobs) == 1:
            return logprobs[0]
        return None if None in logprobs else sum(filter(None, logprobs), 0.0)

    def next_boundary(self, step: int) -> int:
        """The next step that starts a character, or the number of steps."""
        found = self._is_inside_character.find(0, step + 1)
        return self.count if found < 0 else found

    def step_at(self, offset: int) -> int:
        """The first of the steps that hold this character."""
        last = max(0, bisect.bisect_right(self.offsets, offset, hi=self.count) - 1)
        return bisect.bisect_left(self.offsets, self.offsets[last])


class Alignment:
    def __init__(self, a: AnyTrace, b: AnyTrace) -> None:
        self.a, self.b = Layout(a, b), Layout(b, a)
        if not self.a.count or not self.b.count:
            raise InvalidInput(
                "These traces have nothing to align: one has no steps.", code="nothing_to_align"
            )
        fingerprint = a.info.tokenizer_fingerprint
        is_shared = fingerprint is not None and fingerprint == b.info.tokenizer_fingerprint
        self.mode: Mode = "token_id" if is_shared else "position"
        self.cut = find_cut(a, b)
        if self.cut is not None:
            source = self.a if self.cut.side == "b" else self.b
            source.first = self.cut.kept - source.prompt_length
        if self.mode == "position" and not self._agrees_anywhere():
            raise nothing_to_align("their tokenizers differ, and their texts agree nowhere")

    def pairs(self) -> Iterator[Pair]:
        """Every step of both, in order, each with the other's step that starts at the same place, if any."""
        a, b = self.a, self.b
        if self.mode == "token_id":
            yield from itertools.zip_longest(range(a.first), ())
            yield from itertools.zip_longest((), range(b.first))
            yield from itertools.zip_longest(range(a.first, a.count), range(b.first, b.count))
            return
        i = j = 0
        while i < a.count or j < b.count:
            takes_a = i < a.count and (j == b.count or a.offsets[i] <= b.offsets[j])
            takes_b = j < b.count and (i == a.count or b.offsets[j] <= a.offsets[i])
            yield i if takes_a else None, j if takes_b else None
            i, j = i + takes_a, j + takes_b

    def matched(self) -> Iterator[tuple[int, int]]:
        return ((i, j) for i, j in self.pairs() if i is not None and j is not None)

    def stretches(self) -> Iterator[Stretch]:
        """The smallest pieces of text that both spell at the same place, each with whole tokens."""
        a, b = self.a, self.b
        start = self._next_shared_boundary(a.first, b.first)
        while start is not None and start[0] < a.count and start[1] < b.count:
            i, j = start
            if i in a.special or j in b.special:
                if a.special.get(i) == b.special.get(j):
                    yield Stretch(a.special[i], range(i, i + 1), range(j, j + 1))
                start = i + (i in a.special), j + (j in b.special)
            elif start := self._next_shared_boundary(a.next_boundary(i), b.next_boundary(j)):
                steps_a, steps_b = range(i, start[0]), range(j, start[1])
                if (text := a.text_of(steps_a)) == b.text_of(steps_b):
                    yield Stretch(text, steps_a, steps_b)

    def difference_over(self, stretch: Stretch) -> float | None:
        """B's log-probability for a stretch, less A's."""
        a, b = self.a.logprob_of(stretch.a), self.b.logprob_of(stretch.b)
        return None if a is None or b is None else b - a

    def divergence(self) -> Pair:
        """The step on each side where they first differ. One that only ends early does not differ."""
        a, b = self.a, self.b
        if self.mode == "token_id":
            return next(((i, j) for i, j in self.matched() if a.ids[i] != b.ids[j]), (None, None))
        if a.text.startswith(b.text) or b.text.startswith(a.text):
            return None, None
        at = bisect.bisect_left(
            range(len(a.text)), True, key=lambda n: not b.text.startswith(a.text[: n + 1])
        )
        return a.step_at(at), b.step_at(at)

    def _next_shared_boundary(self, i: int, j: int) -> tuple[int, int] | None:
        a, b = self.a, self.b
        while a.offsets[i] - a.offsets[a.first] != b.offsets[j] - b.offsets[b.first]:
            if a.place(i) < b.place(j) and i < a.count:
                i = a.next_boundary(i)
            elif b.place(j) < a.place(i) and j < b.count:
                j = b.next_boundary(j)
            else:
                return None
        return i, j

    def _agrees_anywhere(self) -> bool:
        texts = (
            (self.a.text_of(range(i, i + 1)), self.b.text_of(range(j, j + 1))) for i, j in self.matched()
        )
        return any(x.startswith(y) or y.startswith(x) for x, y in texts)


def lent_first_token(trace: AnyTrace) -> bool:
    """True for a text scored with no prompt and no BOS, whose own first token served as the prompt."""
    params = trace.info.params
    if params is None or params.conversation or params.prompt_token_ids:
        return False
    return any(not token.special for token in trace.prompt_tokens[:1])


def nothing_to_align(reason: str) -> InvalidInput:
    advice = "Score one's text under the other's model, and compare with that."
    return InvalidInput(f"These traces have nothing to align: {reason}. {advice}", code="nothing_to_align")


def _continues(previous: Token, token: Token) -> bool:
    """True if the token goes on with a character that the previous one began."""
    if token.special or previous.special:
        return False
    return not previous.text or (token.bytes is not None and token.bytes[0] in "89ab")
