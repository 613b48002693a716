"""Tell a response's prompt from its steps, wherever the file proves which is which."""

from dataclasses import replace
from itertools import accumulate
from typing import Any

from inference.format.readers.draft import Draft, Entry

_UNKNOWN = "<unknown>"
# Past this many readings of a prompt at once, it has no single one.
_MOST_READINGS = 16


def unknown_token(token_id: int | None, listed: list[Entry]) -> Entry:
    """A position where the file does not say which token stands."""
    label = _UNKNOWN if token_id is None else f"<id:{token_id}>"
    return Entry(label, top_logprobs=listed, id=token_id, special=True)


def is_unknown(entry: Entry) -> bool:
    return entry.special and entry.logprob is None and entry.token in (_UNKNOWN, f"<id:{entry.id}>")


def separate_prompt(draft: Draft) -> None:
    if draft.may_echo and draft.entries:
        _split_echoed_tokens(draft)
        _split_echoed_text(draft)
    if draft.asked.prompt and any(map(is_unknown, draft.prompt_entries)):
        _name_unknown_tokens(draft.prompt_entries, draft.asked.prompt)
    if unknown := sum(map(is_unknown, draft.prompt_entries[1:] + draft.entries)):
        draft.warnings.append(
            f"At {unknown} of its positions, the response does not say which of the listed tokens stands "
            'there, since saving may have reordered them. Ask vLLM with "return_token_ids": true.'
        )
    if not draft.entries:
        draft.entries, draft.prompt_entries, draft.text = draft.prompt_entries, [], []
        draft.asked, draft.finish, draft.token_count = replace(draft.asked, prompt=None), None, None
        draft.warnings.append("Only the prompt has logprobs, so its tokens are shown as the steps.")


def _split_echoed_tokens(draft: Draft) -> None:
    entries, prompt = draft.entries, draft.asked.prompt or ""
    # Nothing comes before a prompt's first token, so it has no logprob.
    starts_unscored = entries[0].logprob is None and draft.appends_chosen
    if draft.prompt_count and draft.prompt_count + (draft.token_count or 0) == len(entries):
        length = draft.prompt_count if starts_unscored or draft.token_count else 0
    elif not starts_unscored:
        return
    elif prompt and "".join(entry.token for entry in entries).startswith(prompt):
        ends = list(accumulate(len(entry.token) for entry in entries))
        length = ends.index(len(prompt)) + 1 if len(prompt) in ends else 0
    else:
        length = len(draft.prompt_entries)
    if 0 < length < len(entries):
        draft.prompt_entries, draft.entries = entries[:length], entries[length:]
    elif starts_unscored:
        draft.prompt_entries, draft.token_count = [], None
        draft.asked = replace(draft.asked, prompt=None)
        draft.warnings.append("The response echoes its prompt, which is shown as steps like the rest.")


def _split_echoed_text(draft: Draft) -> None:
    """With TGI's `return_full_text`, or `echo`, the text begins with a prompt that the tokens lack."""
    text, written = "".join(draft.text), "".join(entry.token for entry in draft.entries if not entry.special)
    start = text.removesuffix(written)
    has_every_token = draft.token_count == len(draft.entries)
    if start != text and start.strip() and (has_every_token or start == draft.asked.prompt):
        draft.text, draft.asked = [written], replace(draft.asked, prompt=start)


def _name_unknown_tokens(entries: list[Entry], prompt: str) -> None:
    """Spell the prompt backwards from the listed tokens. If just one choice does, it is the true one."""
    # By the length of text left: the tokens chosen as a linked list, or None if several ways lead there.
    readings: dict[int, Any] = {len(prompt): ()}
    for entry in reversed(entries[1:]):
        shorter: dict[int, Any] = {}
        for option in entry.top_logprobs or () if is_unknown(entry) else [entry]:
            for end, chosen in readings.items():
                if prompt.endswith(option.token, 0, end):
                    start = end - len(option.token)
                    shorter[start] = None if start in shorter or chosen is None else (option, chosen)
        readings = shorter
        if len(readings) > _MOST_READINGS:
            return
    if len(readings) != 1 or None in readings.values():
        return
    ((start, chosen),) = readings.items()
    if start and is_unknown(entries[0]):
        entries[0] = Entry(prompt[:start], id=entries[0].id)
    for index in range(1, len(entries)):
        own, chosen = chosen
        entries[index] = Entry(own.token, own.logprob, None, entries[index].top_logprobs, own.id, own.rank)
