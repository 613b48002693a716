"""Tell a response's prompt from its steps, wherever the file proves which is which."""

from dataclasses import replace
from itertools import accumulate
from typing import Any

from inference.format.readers.response import Entry, ParsedResponse

_UNKNOWN = "<unknown>"
# Past this many readings of a prompt at once, it has no single one.
_MOST_READINGS = 16


def unknown_token(token_id: int | None, listed: list[Entry]) -> Entry:
    """A position where the file does not say which token stands."""
    label = _UNKNOWN if token_id is None else f"<id:{token_id}>"
    return Entry(label, top_logprobs=listed, id=token_id, special=True)


def is_unknown(entry: Entry) -> bool:
    return entry.special and entry.logprob is None and entry.token in (_UNKNOWN, f"<id:{entry.id}>")


def separate_prompt(parsed: ParsedResponse) -> None:
    if parsed.may_echo and parsed.entries:
        _split_echoed_tokens(parsed)
        _split_echoed_text(parsed)
    if parsed.request.prompt and any(map(is_unknown, parsed.prompt_entries)):
        _name_unknown_tokens(parsed.prompt_entries, parsed.request.prompt)
    if unknown := sum(map(is_unknown, parsed.prompt_entries[1:] + parsed.entries)):
        parsed.warnings.append(
            f"At {unknown} of its positions, the response does not say which of the listed tokens stands "
            'there, since saving may have reordered them. Ask vLLM with "return_token_ids": true.'
        )
    if not parsed.entries:
        parsed.entries, parsed.prompt_entries, parsed.text = parsed.prompt_entries, [], []
        parsed.request, parsed.finish, parsed.token_count = replace(parsed.request, prompt=None), None, None
        parsed.warnings.append("Only the prompt has logprobs, so its tokens are shown as the steps.")


def _split_echoed_tokens(parsed: ParsedResponse) -> None:
    entries, prompt = parsed.entries, parsed.request.prompt or ""
    # Nothing comes before a prompt's first token, so it has no logprob.
    starts_unscored = entries[0].logprob is None and parsed.appends_chosen
    if parsed.prompt_count and parsed.prompt_count + (parsed.token_count or 0) == len(entries):
        length = parsed.prompt_count if starts_unscored or parsed.token_count else 0
    elif not starts_unscored:
        return
    elif prompt and "".join(entry.token for entry in entries).startswith(prompt):
        ends = list(accumulate(len(entry.token) for entry in entries))
        length = ends.index(len(prompt)) + 1 if len(prompt) in ends else 0
    else:
        length = len(parsed.prompt_entries)
    if 0 < length < len(entries):
        parsed.prompt_entries, parsed.entries = entries[:length], entries[length:]
    elif starts_unscored:
        parsed.prompt_entries, parsed.token_count = [], None
        parsed.request = replace(parsed.request, prompt=None)
        parsed.warnings.append("The response echoes its prompt, which is shown as steps like the rest.")


def _split_echoed_text(parsed: ParsedResponse) -> None:
    """With TGI's `return_full_text`, or `echo`, the text begins with a prompt that the tokens lack."""
    text, written = (
        "".join(parsed.text),
        "".join(entry.token for entry in parsed.entries if not entry.special),
    )
    start = text.removesuffix(written)
    has_every_token = parsed.token_count == len(parsed.entries)
    if start != text and start.strip() and (has_every_token or start == parsed.request.prompt):
        parsed.text, parsed.request = [written], replace(parsed.request, prompt=start)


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
