"""Numbers that cannot all be true. The doubtful ones become unknown, and a warning says why."""

import math
from collections.abc import Iterator
from itertools import groupby

from inference.format.readers.alignment import LOST, Alignment
from inference.format.readers.response import Entry, ParsedResponse
from inference.format.readers.spelling import is_marker

# OpenAI's stand-in for "not among the 20 likeliest". Others use it, or something lower, for minus infinity.
NOT_MEASURED = -9999
# Rounding can leave a certain token just above 0.
_ROUNDING = 0.001
# Servers that work in half precision give two slightly different numbers for one token.
_TOLERANCE = 0.05
# The likeliest token has at least 1 / the vocabulary, and no vocabulary has a million tokens.
_LEAST_OF_LIKELIEST = math.log(1e-6)


def clear_invalid_logprobs(parsed: ParsedResponse) -> bool:
    """Whether any of the numbers was a log-probability, even if it is contradicted."""
    entries = parsed.prompt_entries + parsed.entries

    def warn(warning: str, cleared: Iterator[Entry]) -> None:
        if count := sum(1 for _ in cleared):
            parsed.warnings.append(f"{warning} ({count} of {len(entries)} tokens).")

    warn("A log-probability above 0 is impossible, so it is unknown", _clear_impossible(entries))
    warn(
        "A log-probability of 0 with no candidates, where other tokens have them, is a placeholder, "
        "so it is unknown",
        _clear_placeholders(parsed.entries),
    )
    is_scored = any(entry.logprob is not None for entry in entries)
    warn(
        "The likeliest token cannot be less likely than 1 in the size of the vocabulary. "
        "These numbers may be logits, so they are unknown",
        _clear_logits(entries),
    )
    warn(
        "One token id is listed as several candidates, so the list was dropped", _clear_repeated_ids(entries)
    )
    warn("The candidates are a copy of another token's, so they were dropped", _clear_copies(entries))
    warn(
        "The candidates contradict the token's own number or rank, or add up to more than 1, "
        "so what is in doubt was dropped",
        _clear_contradicted(entries),
    )
    return is_scored


def warn_of_merged_tokens(parsed: ParsedResponse) -> None:
    """llama.cpp and Ollama merge the tokens of one character, and give the numbers of only the last."""
    stated_count = parsed.token_count or 0
    # Elsewhere a higher count is usual: it takes in hidden reasoning, and the other choices.
    is_short = parsed.source == "llama.cpp" and stated_count > len(parsed.entries) + 1
    if is_short or any(is_merged(entry, parsed.source) for entry in parsed.entries):
        counts = f" ({stated_count} tokens in {len(parsed.entries)} entries)" if stated_count else ""
        parsed.warnings.append(
            f"The server merged tokens that are parts of one character{counts}. "
            "Such an entry has the numbers of its last part only, so the text is less likely than it looks."
        )


def is_merged(entry: Entry, source: str) -> bool:
    """Whether the candidate that was chosen is only a part of the entry. Ollama gives no ids to tell by."""
    listed = entry.top_logprobs or ()
    if source == "Ollama" and not entry.token.isascii():
        chosen = [other.token for other in listed if other.logprob == entry.logprob]
        return bool(chosen) and entry.token not in chosen
    return entry.id is not None and any(
        other.id == entry.id and 0 < len(other.bytes or ()) < len(entry.bytes or ())
        for other in listed
        if not other.token.startswith("token_id:")
    )


def is_same_token(chosen: Entry, other: Entry) -> bool:
    if chosen.id is not None and other.id is not None:
        return chosen.id == other.id
    # Different tokens can be spelled alike, above all the parts of characters.
    return chosen.token == other.token and _agree(chosen, other)


def drop_repeats(parsed: ParsedResponse, fit: Alignment) -> bool:
    """Drop entries that the text lacks and that repeat an earlier one to the last digit. True if any were."""
    has_extra = 0 < (parsed.token_count or 0) < len(parsed.entries)
    end = _last_placed(fit)
    seen, kept = set(), []
    for index, entry in enumerate(parsed.entries):
        is_extra = index in fit.absent and (has_extra or (index < end and entry.logprob))
        if not is_extra or (entry.token, entry.logprob) not in seen:
            kept.append(entry)
        seen.add((entry.token, entry.logprob))
    if dropped := len(parsed.entries) - len(kept):
        witnesses = "text and usage say" if parsed.token_count == len(kept) else "text says"
        parsed.warnings.append(
            f"The response lists {len(parsed.entries)} tokens, but its {witnesses} {len(kept)}. "
            "Those that it lists twice are shown once."
        )
        parsed.entries = kept
    return bool(dropped)


def lists_extra_tokens(parsed: ParsedResponse, fit: Alignment) -> bool:
    """Whether the text lacks words from its midst. Servers do cut markers, and reasoning between them."""
    end = _last_placed(fit)
    absent = [parsed.entries[index] for index in fit.absent if index < end]
    words = [entry for entry in absent if entry.token.strip() and not entry.special]
    return bool(words) and not any(is_marker(entry.token) for entry in words)


def _last_placed(fit: Alignment) -> int:
    """Tokens after this one may be a stop sequence, which servers cut from the text."""
    return next((index for index in reversed(range(len(fit.pieces))) if index not in fit.absent), 0)


def _agree(one: Entry, other: Entry) -> bool:
    return abs((one.logprob or 0) - (other.logprob or 0)) <= _TOLERANCE


def _clear_impossible(entries: list[Entry]) -> Iterator[Entry]:
    """Leaves every number at most 0, and only the measured alternatives."""
    for entry in entries:
        listed = entry.top_logprobs or ()
        if not listed and entry.logprob is not None and NOT_MEASURED < entry.logprob <= 0:
            continue
        odd = [one for one in (entry, *listed) if one.logprob is None or not NOT_MEASURED < one.logprob <= 0]
        if not odd:
            continue
        impossible = [one for one in odd if (one.logprob or 0) > _ROUNDING]
        for one in odd:
            one.logprob = 0.0 if 0 < (one.logprob or 0) <= _ROUNDING else None
        # Without one of its likely members, a list no longer gives ranks.
        is_broken = any(one is not entry for one in impossible)
        entry.top_logprobs = None if is_broken else [other for other in listed if other.logprob is not None]
        if impossible:
            yield entry


def _clear_placeholders(entries: list[Entry]) -> Iterator[Entry]:
    """llama.cpp writes these for the tokens that a draft model proposed."""
    for entry in entries if any(entry.top_logprobs for entry in entries) else ():
        if entry.logprob == 0 and not entry.top_logprobs:
            entry.logprob = None
            yield entry


def _clear_copies(entries: list[Entry]) -> Iterator[Entry]:
    """Some servers give every token of a chunk the list of just one of them."""
    listing = [entry for entry in entries if entry.top_logprobs]
    for _, neighbours in groupby(
        listing, lambda entry: [other.logprob for other in entry.top_logprobs or ()]
    ):
        run = list(neighbours)
        if len(run) > 1 and any(map(_is_missing_from_its_list, run)):
            for entry in run:
                if not any(o.token == entry.token and _agree(o, entry) for o in entry.top_logprobs or ()):
                    entry.top_logprobs = None
                    yield entry


def _clear_logits(entries: list[Entry]) -> Iterator[Entry]:
    """Where most lists are too low to be log-probabilities, the rest only happen to look like them."""
    telling = (entry for entry in entries if entry.top_logprobs or entry.rank == 1)
    tops = [(entry, top) for entry in telling if (top := _top_logprob(entry)) is not None]
    too_low = [entry for entry, top in tops if top < _LEAST_OF_LIKELIEST]
    for entry in entries if 2 * len(too_low) > len(tops) else too_low:
        entry.logprob = entry.top_logprobs = entry.rank = None
        yield entry


def _top_logprob(entry: Entry) -> float | None:
    """That of the likeliest token, if it is given. A list of the chosen token alone need not have it."""
    listed = entry.top_logprobs or ()
    if entry.rank != 1 and all(other.token == entry.token for other in listed):
        return None
    return max((one.logprob for one in (entry, *listed) if one.logprob is not None), default=None)


def _clear_repeated_ids(entries: list[Entry]) -> Iterator[Entry]:
    """A token that is listed twice alike, as the chosen one and among the likeliest, is listed once."""
    for entry in entries:
        if not (listed := entry.top_logprobs) or listed[0].id is None:
            continue
        last = {other.id: other for other in listed}
        if None in last or len(last) == len(listed):
            continue
        if all(other.token == last[other.id].token and _agree(other, last[other.id]) for other in listed):
            entry.top_logprobs = [other for other in listed if other is last[other.id]]
        else:
            entry.top_logprobs = entry.rank = None
            yield entry


def _clear_contradicted(entries: list[Entry]) -> Iterator[Entry]:
    for entry in entries:
        if not (listed := entry.top_logprobs):
            continue
        if _has_two_numbers(entry):
            # Either may be the wrong one.
            entry.logprob = None
        elif not (
            _is_missing_from_its_list(entry)
            or _has_wrong_rank(entry)
            or sum(math.exp(other.logprob or 0) for other in listed) > 1 + _TOLERANCE
        ):
            continue
        entry.top_logprobs = entry.rank = None
        yield entry


def _has_two_numbers(entry: Entry) -> bool:
    """Whether its list names the token, and only with another number. Parts of characters look alike."""
    is_spelled = bool(entry.token) and LOST not in entry.token
    named = [
        other
        for other in entry.top_logprobs or ()
        if other.token == entry.token and (None in (other.id, entry.id) or other.id == entry.id)
    ]
    return (
        is_spelled and entry.logprob is not None and bool(named) and not any(_agree(entry, o) for o in named)
    )


def _has_wrong_rank(entry: Entry) -> bool:
    if entry.rank is None or entry.logprob is None:
        return False
    return entry.rank <= sum((o.logprob or 0) > entry.logprob + _TOLERANCE for o in entry.top_logprobs or ())


def _is_missing_from_its_list(entry: Entry) -> bool:
    """Whether the list should hold the token's number, and does not."""
    listed, logprob = entry.top_logprobs, entry.logprob
    if not listed or logprob is None or any(_agree(entry, other) for other in listed):
        return False
    is_named = entry.id is not None and any(other.id == entry.id for other in listed)
    return is_named or logprob > min(other.logprob or 0 for other in listed)
