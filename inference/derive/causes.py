"""Requests that test a cause: a trace without one of its spans, or with one activation patched in."""

from dataclasses import replace

from inference.compare.context import extras_of
from inference.derive import params_of
from inference.errors import InvalidInput, Unsupported, check_index
from inference.fields import MAX_INDEX, must_be
from inference.format.trace import Deletion, Trace, Turn
from inference.params import MAX_NEW_TOKENS, Params
from inference.params.edits import Edit, after_deleting
from inference.questions import PatchingQuestion, Sequence
from inference.requests import Request


def without_request(
    trace: Trace, start: int, end: int, token: int | None = None, phrase_end: int | None = None
) -> Request:
    """The same run with the tokens from `start` up to `end` deleted.

    A span of the prompt is answered anew. After a span of the steps, the text is kept up to position
    `token`, by default the span's end, and goes on from there. A scored text is scored again. With
    `phrase_end`, the text is scored up to there, so that both runs have the phrase that starts at `token`.
    """
    ids, prompt_length = Sequence.of(trace).ids, len(trace.prompt_tokens)
    check_index("start", start, len(ids) - 1)
    if not start < end < len(ids):
        raise must_be("end", f"between {start + 1} and {len(ids) - 1}", end)
    if token is not None and not end <= token < len(ids):
        raise must_be("token", f"between {end} and {len(ids) - 1}", token)
    if phrase_end is not None and not (token is not None and token < phrase_end <= len(ids)):
        raise must_be("phrase_end", f"above token, and at most {len(ids)}", phrase_end)
    kept = prompt_length if end <= prompt_length else token or end
    if end - start == kept:
        raise InvalidInput.of("end", "Nothing would be left of the prompt without this.")
    params = _by_id(trace, ids[:start] + ids[end:kept])
    if params.is_scoring:
        params = replace(params, continuation=None, continuation_token_ids=tuple(ids[kept:]))
    elif phrase_end is not None and phrase_end > kept:
        params = replace(params, continuation_token_ids=tuple(ids[kept:phrase_end]))
    else:
        params = replace(
            params, max_new_tokens=min(MAX_NEW_TOKENS, params.max_new_tokens - (kept - prompt_length))
        )
    ablate = tuple(
        replace(part, from_position=after_deleting(part.from_position, start, end)) for part in params.ablate
    )
    edits = tuple(filter(None, (_following(edit, start, end) for edit in params.edits)))
    turns = [
        Turn(
            turn.role,
            after_deleting(turn.start, start, end),
            after_deleting(turn.end, start, end),
            turn.message,
        )
        for turn in _turns_up_to(trace, kept)
    ]
    params = replace(params, ablate=ablate, edits=edits)
    turns = [turn for turn in turns if turn.start < turn.end]
    # Rendering the tools again would bring back a span that was deleted from them.
    is_built_in = any(one.message is None and one.start < end and start < one.end for one in trace.info.turns)
    return Request(
        params,
        revision=trace.info.model.revision,
        turns=turns,
        deletion=Deletion(start, end),
        chat_extras=extras_of(trace.info) if turns and not is_built_in else None,
    )


def patched_request(question: PatchingQuestion, corrupted: Trace, layer: int, column: int) -> Request:
    """One cell of a patching sweep as a trace, which scores the token under study. `column` is as there."""
    clean, length = question.sequence, question.token
    if clean.ablate or clean.edits:
        raise Unsupported("A patch is read from the intact model, so the clean trace must have no edits.")
    is_head = question.site == "head"
    if not is_head:
        check_index("position", column, length)
    patch = Edit(
        "patch",
        question.site,
        layer,
        head=column if is_head else None,
        positions=None if is_head else (column,),
        text=tuple(clean.ids[:length]),
    )
    params = _by_id(corrupted, question.corrupted.ids[:length])
    params = replace(
        params,
        continuation=None,
        continuation_token_ids=(clean.ids[length],),
        ablate=tuple(part for part in params.ablate if part.from_position <= length),
        edits=(*filter(None, (_following(edit, length, MAX_INDEX) for edit in params.edits)), patch),
    )
    turns = _turns_up_to(corrupted, length)
    return Request(
        params, None, clean.revision, turns=turns, chat_extras=extras_of(corrupted.info) if turns else None
    )


def _by_id(trace: Trace, prompt_ids: list[int]) -> Params:
    """The trace's settings with these ids as the whole prompt, and with its edits' texts as ids too."""
    return replace(params_of(trace).with_prompt_ids(prompt_ids), edits=trace.info.edits)


def _turns_up_to(trace: Trace, end: int) -> list[Turn]:
    """The turns of a prompt that is the trace's tokens up to `end`. Steps among them are the assistant's."""
    if not trace.info.turns:
        return []
    turns = [*trace.info.turns, Turn("assistant", len(trace.prompt_tokens), end, len(trace.info.turns))]
    return [
        Turn(turn.role, turn.start, min(turn.end, end), turn.message) for turn in turns if turn.start < end
    ]


def _following(edit: Edit, start: int, end: int) -> Edit | None:
    """The same edit on the same tokens once a span is deleted, or None if all of those went with it."""
    if edit.positions is None:
        moved = replace(edit, from_position=after_deleting(edit.from_position, start, end))
        last = len(edit.text or ()) - 1
    else:
        kept = [position for position in edit.positions if not start <= position < end]
        if not kept:
            return None
        moved, last = replace(edit, positions=tuple(after_deleting(p, start, end) for p in kept)), kept[-1]
    if edit.op == "patch" and start <= last and end < MAX_INDEX:
        raise Unsupported("A patch takes its values by position, and deleting this span would shift them.")
    return moved
