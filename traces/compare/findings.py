"""The result of a comparison, in words."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from inference.compare.changes import NOTICEABLE, Change
from inference.compare.findings import Findings, Placed, Studied
from inference.format.trace import Token
from traces.render.abridging import clipped
from traces.render.text import label, printable

LABEL_LENGTH = 24
DELETED_LENGTH = 60
SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class ListedChange:
    step: int
    label: str
    in_a: str
    in_b: str
    difference: str


@dataclass(frozen=True)
class Headline:
    # What either side did not see. It comes first, since it changes what every number means.
    context: str
    finding: str
    rest: str


def headline(found: Findings, unseen: list[str]) -> Headline:
    context = list(unseen)
    if found.deleted is not None:
        side, text = found.deleted
        words = clipped(" ".join(text.split()), DELETED_LENGTH)
        context.append(f"{side.upper()} was run without “{printable(words) or _label(text)}”.")
    sentences = [*_about_studied(found), *_about_the_text(found)]
    if abs(found.prompt_difference or 0) >= NOTICEABLE:
        likelier = _likelier(found.prompt_difference or 0)
        sentences.append(f"The prompt itself, where both have scored it, is {likelier}.")
    return Headline(" ".join(context), sentences[0], " ".join(sentences[1:]))


def _about_studied(found: Findings) -> Iterator[str]:
    if (studied := found.studied) is None:
        return
    placed, change = studied.placed, studied.change
    if change is not None:
        yield f"“{_label(change.text or placed.token.token)}” at {_place(placed)} {_change(change)}."
    elif not (found.are_alike and found.parting and found.parting[0] == placed):
        yield f"“{_label(placed.token.token)}” at {_place(placed)} {_in_a_alone(studied, found.are_alike)}."


def _in_a_alone(studied: Studied, are_alike: bool) -> str:
    if (logprob := studied.placed.token.logprob) is None:
        return "has no known probability in A"
    has = f"has {_percent(logprob)} in A"
    if not studied.is_askable:
        return f"{has}, and B has no probability for it there"
    # Otherwise the page asks for its probability under B.
    return f"{has}. B has the same model and prompt, but never reaches this text" if are_alike else has


def _about_the_text(found: Findings) -> Iterator[str]:
    changes, studied = found.changes, found.studied and found.studied.change
    top = changes.largest[0] if changes.largest else None
    most = (
        top
        and top != studied
        and f"“{_label(top.text)}” changed most: at step {top.steps_a[0]} it {_change(top)}."
    )
    if found.parting is not None:
        yield _parting(*found.parting, are_alike=found.are_alike)
        if most:
            yield f"Before that, {most}"
    elif changes.total is None:
        yield "The texts agree, but no part of them has a probability in both."
    elif top is None:
        yield f"The texts agree, and every step is as likely in B as in A, to within {NOTICEABLE:.1%}."
    else:
        if most:
            yield most
        yield f"{_scope(found)} is {_likelier(changes.total)} (B − A is {_signed(changes.total)} nats)."


def _scope(found: Findings) -> str:
    """What the total is over."""
    text = "the text" if found.changes.is_whole else "the text that both have scored"
    for letter, step in zip("AB", found.first_steps, strict=True):
        if step:
            return f"From step {step} of {letter} on, {text}"
    if found.has_prompt:
        return f"After the prompt, {text}"
    return "The whole text" if found.changes.is_whole else text.capitalize()


def _parting(a: Placed, b: Placed, *, are_alike: bool) -> str:
    place = _place(a) if a.step == b.step else f"{_place(a)} of A and {_place(b)} of B"
    sentence = f"The texts part at {place}: A took {_taken(a.token)}, and B took {_taken(b.token)}."
    if not are_alike or a.token.logprob is None or b.token.logprob is None:
        return sentence
    if abs(lead := a.token.logprob - b.token.logprob) < NOTICEABLE:
        return f"{sentence} The two were equally likely."
    return f"{sentence} {'A' if lead > 0 else 'B'}’s token was {times(lead)} as likely."


def _taken(token: Token) -> str:
    chance = "probability unknown" if token.logprob is None else _percent(token.logprob)
    return f"“{_label(token.token)}” ({chance})"


def _change(change: Change) -> str:
    """As `fate` in `static/js/pages/compare/finding.js`."""
    a, b = _percent(change.logprob_a or 0), _percent(change.logprob_b or 0)
    if abs(difference := change.difference or 0) < NOTICEABLE:
        return f"is as likely in B as in A, at {a}"
    verb = "rises" if difference > 0 else "falls"
    return f"{verb} from {a} in A to {b} in B, so it is {_likelier(difference)}"


def _likelier(difference: float) -> str:
    if abs(difference) < NOTICEABLE:
        return "as likely in B as in A"
    return f"{times(difference)} as likely in {'B' if difference > 0 else 'A'}"


def _place(placed: Placed) -> str:
    return f"step {placed.step}" if placed.step >= 0 else f"prompt token {placed.position}"


def listed(change: Change) -> ListedChange:
    return ListedChange(
        step=change.steps_a[0],
        label=_label(change.text),
        in_a=_percent(change.logprob_a or 0),
        in_b=_percent(change.logprob_b or 0),
        difference=_signed(change.difference or 0),
    )


def _label(text: str) -> str:
    return label(clipped(text, LABEL_LENGTH)) or "∅"


def times(nats: float) -> str:
    """The ratio of two probabilities, larger over smaller. As `times` in `static/js/lib/numbers.js`."""
    power = abs(nats) / math.log(10)
    if power >= 6:
        digits, _, carry = f"{10 ** (power % 1):.1e}".partition("e")
        return f"{digits}×10{str(int(power) + int(carry)).translate(SUPERSCRIPTS)} times"
    ratio = 10**power
    return f"{float(f'{ratio:.{3 if ratio < 1.1 else 2}g}'):,.7g} times"


def _signed(nats: float) -> str:
    return f"{nats:+,.2f}".replace("-", "−") if abs(nats) >= NOTICEABLE else "0.00"


def _percent(logprob: float) -> str:
    """As `percent` in `static/js/lib/numbers.js`."""
    value = 100 * math.exp(logprob)
    if value > 99.95:
        return "100%" if logprob == 0 else ">99.9%"
    if value >= 1:
        return f"{value:.1f}%"
    return f"{value:#.2g}%" if value >= 0.0001 else "<0.0001%"
