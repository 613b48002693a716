"""Finding that one trace's prompt was cut from another's tokens, as in a run without a span. No torch.

Such a prompt may hold some of the other trace's steps, so the two do not pair from step 0.
"""

from typing import Literal

from msgspec import Struct

from inference.format.lazy import AnyTrace

Letter = Literal["a", "b"]


class Cut(Struct, frozen=True):
    """The prompt of `side` is the other's tokens up to position `kept`, less those from `start` to `end`."""

    side: Letter
    start: int
    end: int
    kept: int

    def in_cut(self, position: int) -> int | None:
        """Where a position of the source lies in the cut trace. None if it was deleted."""
        if position < self.start:
            return position
        return position - (self.end - self.start) if position >= self.end else None

    def in_source(self, position: int) -> int:
        return position if position < self.start else position + self.end - self.start


def find_cut(a: AnyTrace, b: AnyTrace) -> Cut | None:
    """It is checked against the ids, so it holds for any two traces, wherever they came from."""
    fingerprint = a.info.tokenizer_fingerprint
    if fingerprint is None or fingerprint != b.info.tokenizer_fingerprint:
        return None
    return _cut_from(a, b, "b") or _cut_from(b, a, "a")


def _cut_from(source: AnyTrace, cut: AnyTrace, side: Letter) -> Cut | None:
    params, theirs, deletion = cut.info.params, source.info.params, cut.info.deletion
    if params is None or theirs is None or params.prompt_token_ids is None:
        return None
    prompt, length = [token.token_id for token in cut.prompt_tokens], len(source.prompt_tokens)
    ids = [token.token_id for tokens in (source.prompt_tokens, source.steps) for token in tokens]
    if deletion is not None and deletion != source.info.deletion:
        start, end = deletion.start, deletion.end
    elif prompt == ids[:length]:
        return None
    elif prompt == ids[: len(prompt)]:
        # A patched run, which begins at the token under study.
        start = end = len(prompt)
    else:
        # Release 1.1.0 did not store the span. The steps that went into the prompt came off the length.
        start = next((n for n, (x, y) in enumerate(zip(prompt, ids, strict=False)) if x != y), len(ids))
        end = start + length + theirs.max_new_tokens - params.max_new_tokens - len(prompt)
    kept = len(prompt) + end - start
    is_cut = start <= end <= kept and length <= kept < len(ids) and prompt == ids[:start] + ids[end:kept]
    return Cut(side, start, end, kept) if is_cut else None
