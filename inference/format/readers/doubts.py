"""Numbers that cannot all be true. The doubtful ones become unknown, and a warning says why."""

import math
from collections.abc import Iterator
from itertools import groupby

from inference.format.readers.alignment import LOST, Fit
from inference.format.readers.draft import Draft, Entry
from inference.format.readers.spelling import is_marker

# OpenAI's stand-in for "not among the 20 likeliest". Others use it, or something lower, for minus infinity.
NOT_MEASURED = -9999
# Rounding can leave a certain token just above 0.
_ROUNDING = 0.001
# Servers that work in half precision give two slightly different numbers for one token.
_TOLERANCE = 0.05


def clear_doubtful_numbers(draft: Draft) -> None:
    entries = draft.prompt_entries + draft.entries
    found = {
        "A log-probability above 0 is impossible, so it is unknown": _clear_impossible(entries),
        "A log-probability of 0 with no candidates, where other tokens have them, is a placeholder, "
        "so it is unknown": _clear_placeholders(draft.entries),
        "The candidates are a copy of another token's, so they were dropped": _clear_copies(entries),
        "The candidates contradict the token's own number, or add up to more than 1, "
        "so what is in doubt was dropped": _clear_contradicted(entries),
    }
    for warning, cleared in found.items():
        if count := sum(1 for _ in cleared):
            draft.warnings.append(f"{warning} ({count} of {len(entries)} tokens).")


def is_same_token(chosen: Entry, other: Entry) -> bool:
    if chosen.id is not None and other.id is not None:
        return chosen.id == other.id
    # Different tokens can be spelled alike, above all the parts of characters.
    return chosen.token == other.token and _agree(chosen, other)


def drop_repeats(draft: Draft, fit: Fit) -> bool:
    """Drop entries that the text lacks and that repeat an earlier one to the last digit. True if any were."""
    has_extra = 0 < (draft.token_count or 0) < len(draft.entries)
    end = _last_placed(fit)
    seen, kept = set(), []
    for index, entry in enumerate(draft.entries):
        is_extra = index in fit.absent and (has_extra or (index < end and entry.logprob))
        if not is_extra or (entry.token, entry.logprob) not in seen:
            kept.append(entry)
        seen.add((entry.token, entry.logprob))
    if dropped := len(draft.entries) - len(kept):
        witnesses = "text and usage say" if draft.token_count == len(kept) else "text says"
        draft.warnings.append(
            f"The response lists {len(draft.entries)} tokens, but its {witnesses} {len(kept)}. "
            "Those that it lists twice are shown once."
        )
        draft.entries = kept
    return bool(dropped)


def lists_extra_tokens(draft: Draft, fit: Fit) -> bool:
    """Whether the text lacks words from its midst. Servers do cut markers, and reasoning between them."""
    end = _last_placed(fit)
    absent = [draft.entries[index] for index in fit.absent if index < end]
    words = [entry for entry in absent if entry.token.strip() and not entry.special]
    return bool(words) and not any(is_marker(entry.token) for entry in words)


def _last_placed(fit: Fit) -> int:
    """Tokens after this one may be a stop sequence, which servers cut from the text."""
    return next((index for index in reversed(range(len(fit.pieces))) if index not in fit.absent), 0)


def _agree(one: Entry, other: Entry) -> bool:
    return abs((one.logprob or 0) - (other.logprob or 0)) <= _TOLERANCE


def _clear_impossible(entries: list[Entry]) -> Iterator[Entry]:
    """Leaves every number at most 0, and only the measured alternatives."""
    for entry in entries:
        listed = entry.top_logprobs or ()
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


def _clear_contradicted(entries: list[Entry]) -> Iterator[Entry]:
    for entry in entries:
        if not (listed := entry.top_logprobs):
            continue
        if _is_missing_from_its_list(entry):
            # Listed with another number, either may be the wrong one. Parts of characters look alike.
            if (
                LOST not in entry.token
                and entry.token
                and any(other.token == entry.token for other in listed)
            ):
                entry.logprob = None
        elif sum(math.exp(other.logprob or 0) for other in listed) <= 1 + _TOLERANCE:
            continue
        entry.top_logprobs = entry.rank = None
        yield entry


def _is_missing_from_its_list(entry: Entry) -> bool:
    """Whether the list should hold the token's number, and does not."""
    listed, logprob = entry.top_logprobs, entry.logprob
    if not listed or logprob is None or any(_agree(entry, other) for other in listed):
        return False
    is_named = entry.id is not None and any(other.id == entry.id for other in listed)
    return is_named or logprob > min(other.logprob or 0 for other in listed)
