"""The result of a comparison, in words."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from inference.compare.alignment import Alignment, Layout
from inference.compare.changes import NOTICEABLE, Change
from inference.compare.findings import Findings, Placed, Studied
from traces.compare.names import Names
from traces.compare.words import InWord, in_word
from traces.render.abridging import clipped
from traces.render.text import label, printable

LABEL_LENGTH = 24
SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class ListedChange:
    step: int
    word: InWord
    in_a: str
    in_b: str
    rises: bool
    ratio: str


@dataclass(frozen=True)
class Headline:
    # What either side did not see. It comes first, since it changes what every number means.
    context: str
    finding: str
    rest: str


@dataclass(frozen=True)
class Wording:
    """Says what was found, and calls each side by its name."""

    alignment: Alignment
    found: Findings
    names: Names

    def headline(self, unseen: list[str]) -> Headline:
        sentences = [*self._about_studied(), *self._about_the_text()]
        if abs(difference := self.found.prompt_difference or 0) >= NOTICEABLE:
            sentences.append(f"The prompt itself is {self._likelier(difference)}.")
        first, *rest = (sentence[0].upper() + sentence[1:] for sentence in sentences)
        return Headline(" ".join(unseen), first, " ".join(rest))

    def largest(self) -> list[ListedChange]:
        return [
            ListedChange(
                step=change.steps_a[0],
                word=_spelled(self._word_of(change)),
                in_a=_percent(change.logprob_a or 0),
                in_b=_percent(change.logprob_b or 0),
                rises=(change.difference or 0) > 0,
                ratio=times(change.difference or 0),
            )
            for change in self.found.changes.largest
        ]

    def _about_studied(self) -> Iterator[str]:
        found = self.found
        if (studied := found.studied) is None:
            return
        placed, change = studied.placed, studied.change
        token = _word_at(self.alignment.a, placed)
        if change is not None:
            word = self._word_of(change) if change.text else token
            yield f"{_quoted(word)} at {_place(placed)} {self._change(change)}."
        elif not (found.are_alike and found.parting and found.parting[0] == placed):
            yield f"{_quoted(token)} at {_place(placed)} {self._in_a_alone(studied)}."

    def _in_a_alone(self, studied: Studied) -> str:
        a, b = self.names
        if (logprob := studied.placed.token.logprob) is None:
            return f"has no known probability {a.where}"
        has = f"has {_percent(logprob)} {a.where}"
        if not studied.is_askable:
            return f"{has}, and no known probability {b.where}"
        # Otherwise the page asks for its probability under B.
        return f"{has}. The other text never reaches this point" if self.found.are_alike else has

    def _about_the_text(self) -> Iterator[str]:
        found = self.found
        changes, studied = found.changes, found.studied and found.studied.change
        top = changes.largest[0] if changes.largest else None
        most = (
            top
            and top != studied
            and f"{_quoted(self._word_of(top))} changed most: "
            f"at step {top.steps_a[0]} it {self._change(top)}."
        )
        if found.parting is not None:
            yield self._parting(*found.parting)
            if most:
                yield f"Before that, {most}"
        elif changes.total is None:
            yield "The texts are the same, but no part of them has a known probability on both sides."
        elif top is None:
            yield f"The texts are the same, and so is every step’s probability, to within {NOTICEABLE:.1%}."
        else:
            if most:
                yield most
            yield f"{self._scope()} is {self._likelier(changes.total)}."

    def _scope(self) -> str:
        """What the total is over."""
        found = self.found
        text = "the text" if found.changes.is_whole else "the text that both have scored"
        if step := max(found.first_steps):
            return f"From step {step} on, {text}"
        if found.has_prompt:
            return f"After the prompt, {text}"
        return "The whole text" if found.changes.is_whole else text

    def _parting(self, a: Placed, b: Placed) -> str:
        words = [_word_at(self.alignment.a, a), _word_at(self.alignment.b, b)]
        quoted = [_quoted(word) for word in words]
        if quoted[0] == quoted[1]:
            # They differ only in a space.
            quoted = [f"“{label(clipped(word.text, LABEL_LENGTH))}”" for word in words]
        first, second = (
            f"{word} ({_chance(placed.token.logprob)}) {name.where}"
            for word, placed, name in zip(quoted, (a, b), self.names, strict=True)
        )
        place = _place(a) if a.step == b.step else f"{_place(a)} of A and {_place(b)} of B"
        sentence = f"The texts part at {place}: {first}, and {second}."
        if not self.found.are_alike or a.token.logprob is None or b.token.logprob is None:
            return sentence
        if abs(lead := a.token.logprob - b.token.logprob) < NOTICEABLE:
            return f"{sentence} The two were equally likely."
        return f"{sentence} The {'first' if lead > 0 else 'second'} was {times(lead)} as likely."

    def _change(self, change: Change) -> str:
        """As `fate` in `static/js/pages/compare/sentences.js`."""
        a, b = _percent(change.logprob_a or 0), _percent(change.logprob_b or 0)
        if abs(difference := change.difference or 0) < NOTICEABLE:
            return f"is equally likely on both sides, at {a}"
        verb, (first, second) = "rises" if difference > 0 else "falls", self.names
        return f"{verb} from {a} {first.where} to {b} {second.where}, so it is {self._likelier(difference)}"

    def _likelier(self, difference: float) -> str:
        if abs(difference) < NOTICEABLE:
            return "equally likely on both sides"
        return f"{times(difference)} as likely {self.names[difference > 0].where}"

    def _word_of(self, change: Change) -> InWord:
        if self.alignment.a.special.get(change.steps_a[0]) == change.text:
            return InWord("", change.text, "")
        return in_word(self.alignment.a, range(*change.steps_a), change.text)


def named_position(alignment: Alignment, found: Findings, *, names_view: bool = False) -> int:
    """The position in A of the token that the headline names first, or else of the first compared step.

    A link that names a view and no token was saved by an earlier release, on the first step of a shared text.
    """
    if found.studied is not None:
        return found.studied.placed.position
    if found.parting is not None:
        return found.parting[0].position
    largest = [] if names_view else found.changes.largest
    return alignment.a.prompt_length + (largest[0].steps_a[0] if largest else alignment.a.first)


def _word_at(side: Layout, placed: Placed) -> InWord:
    if placed.token.special:
        return InWord("", placed.token.token, "")
    return in_word(side, range(placed.step, placed.step + 1), placed.token.token)


def _spelled(word: InWord) -> InWord:
    """The space before a word goes without saying. Any other is made visible."""
    text = clipped(word.text, LABEL_LENGTH)
    bare = text.removeprefix(" ")
    is_plain = bare != "" and bare == " ".join(bare.split())
    return word._replace(text=printable(bare) if is_plain else label(text) or "∅")


def _quoted(word: InWord) -> str:
    before, text, after = _spelled(word)
    return f"the “{text}” of “{before}{text}{after}”" if before or after else f"“{text}”"


def _chance(logprob: float | None) -> str:
    return "probability unknown" if logprob is None else _percent(logprob)


def _place(placed: Placed) -> str:
    return f"step {placed.step}" if placed.step >= 0 else f"prompt token {placed.position}"


def times(nats: float) -> str:
    """The ratio of two probabilities, larger over smaller. As `times` in `static/js/lib/numbers.js`."""
    power = abs(nats) / math.log(10)
    if power >= 6:
        digits, _, carry = f"{10 ** (power % 1):.1e}".partition("e")
        return f"{digits}×10{str(int(power) + int(carry)).translate(SUPERSCRIPTS)} times"
    ratio = 10**power
    return f"{float(f'{ratio:.{3 if ratio < 1.1 else 2}g}'):,.7g} times"


def _percent(logprob: float) -> str:
    """As `percent` in `static/js/lib/numbers.js`."""
    value = 100 * math.exp(logprob)
    if value > 99.95:
        return "100%" if logprob == 0 else ">99.9%"
    if value >= 1:
        return f"{value:.1f}%"
    return f"{value:#.2g}%" if value >= 0.0001 else "<0.0001%"
