"""A name for each side of a comparison that says what sets it apart, such as "original" and "steered"."""

from collections.abc import Iterator

from msgspec import Struct

from inference.compare.alignment import Alignment
from inference.compare.cuts import Letter
from inference.compare.findings import Findings
from inference.format.trace import Info
from traces.compare.words import Mark
from traces.render.abridging import clipped
from traces.render.facts import counted, facts
from traces.render.text import label, printable

QUOTED_LENGTH = 32
MODEL_LENGTH = 48
EDITED = {"zero": "ablated", "mean": "ablated", "patch": "patched", "add": "steered"}


class Name(Struct, frozen=True):
    """`label` heads a column. `where` follows a number in a sentence: "12% in the original"."""

    label: str
    where: str


Names = tuple[Name, Name]
# How each side differs in one respect. None for a side that was left as it is.
Difference = tuple[Name | None, Name | None]
ORIGINAL = Name("original", "in the original")
BRANCH = Name("branch", "in the branch")
LETTERS: Names = (Name("A", "in A"), Name("B", "in B"))


def names_of(
    alignment: Alignment,
    found: Findings,
    changed: tuple[list[Mark], list[Mark]] | None,
    branch: Letter | None = None,
) -> Names:
    """`changed` are the words in which the prompts differ, and `branch` is the side that left the other."""
    a, b = alignment.a.trace.info, alignment.b.trace.info
    # These change the probabilities, so the names give all of them. A sampler's settings do not.
    differences = [_models(a, b), _deletion(found), _edits(a, b), _edits(b, a)[::-1]]
    if alignment.cut is None and not found.are_alike:
        differences.append(_prompts(a, b, changed))
    if not any(map(any, differences)):
        differences = [_on(branch, BRANCH) if branch else _settings(a, b)]
    first, second = (_joined([name for name in side if name]) for side in zip(*differences, strict=True))
    return LETTERS if first == second else (first, second)


def _joined(names: list[Name]) -> Name:
    if not names:
        return ORIGINAL
    return Name(", ".join(name.label for name in names), " ".join(name.where for name in names))


def _on(side: Letter, name: Name) -> Difference:
    return (name, None) if side == "a" else (None, name)


def _quoted(text: str) -> str:
    return f"“{printable(clipped(' '.join(text.split()), QUOTED_LENGTH)) or label(text[:QUOTED_LENGTH])}”"


def _phrase(words: str) -> Name:
    return Name(words, words)


def _models(a: Info, b: Info) -> Difference:
    first, second = map(_model, (a, b))
    return (None, None) if first == second else (first, second)


def _model(info: Info) -> Name:
    if info.source is not None and info.params is None:
        return Name("imported file", "in the imported file")
    model = printable(clipped(facts(info)[0], MODEL_LENGTH))
    return Name(model, f"under {model}")


def _deletion(found: Findings) -> Difference:
    if found.deleted is None:
        return None, None
    side, text = found.deleted
    return _on(side, _phrase(f"without {_quoted(text)}"))


def _edits(info: Info, other: Info) -> Difference:
    """What was done to the model of `info` alone."""
    names = list(_own_edits(info, other))
    return _joined(names) if names else None, None


def _own_edits(info: Info, other: Info) -> Iterator[Name]:
    theirs = set(other.ablate)
    if off := [part for part in info.ablate if part not in theirs]:
        part = f"MLP {off[0].layer}" if off[0].mlp else f"head {off[0].layer}.{off[0].head}"
        if off[1:]:
            part = counted(len(off), "part" if any(one.mlp for one in off) else "head")
        yield Name(f"{part} off", f"with {part} off")
    edits = [edit for edit in info.edits if edit not in other.edits]
    if edits and all((edit.op, edit.site) == ("zero", "neuron") for edit in edits):
        part = counted(len(edits), "neuron") if edits[1:] else f"neuron {edits[0].layer}.{edits[0].index}"
        yield Name(f"{part} off", f"with {part} off")
        return
    for done in dict.fromkeys(EDITED[edit.op] for edit in edits):
        yield Name(done, f"when {done}")


def _prompts(a: Info, b: Info, changed: tuple[list[Mark], list[Mark]] | None) -> Difference:
    if changed is None and (not a.prompt or not b.prompt or a.prompt == b.prompt):
        return None, None
    match changed:
        case ([], []):
            return None, None
        case ([one], [other]):
            return _phrase(f"with {_quoted(one.text)}"), _phrase(f"with {_quoted(other.text)}")
        case ([one], []):
            return _phrase(f"with {_quoted(one.text)}"), _phrase(f"without {_quoted(one.text)}")
        case ([], [one]):
            return _phrase(f"without {_quoted(one.text)}"), _phrase(f"with {_quoted(one.text)}")
    return Name("prompt A", "with prompt A"), Name("prompt B", "with prompt B")


def _settings(a: Info, b: Info) -> Difference:
    """Two samples of one model and prompt are told apart by their temperature, or else their seed."""
    if a.params is None or b.params is None or a.params.is_scoring or b.params.is_scoring:
        return None, None
    first, second = a.params, b.params
    if first.temperature != second.temperature:
        words = [f"temperature {params.temperature:g}" for params in (first, second)]
    elif first.seed != second.seed and first.temperature:
        words = [f"seed {params.seed}" for params in (first, second)]
    else:
        return None, None
    return Name(words[0], f"with {words[0]}"), Name(words[1], f"with {words[1]}")
