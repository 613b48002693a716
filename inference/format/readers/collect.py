"""Gather what a search finds into traces, joining the pieces of streams."""

import re
from collections.abc import Hashable, Iterable, Iterator

import msgspec

from inference.format.archive import Saved
from inference.format.dictation import Allowance
from inference.format.readers.assembly import ENDINGS, assemble
from inference.format.readers.invalid_logprobs import warn_of_merged_tokens
from inference.format.readers.limits import (
    MAX_BYTES,
    MAX_TOKENS,
    MAX_TRACES,
    BadFile,
    check_count,
    check_size,
)
from inference.format.readers.records import WHOLE_FILE, Skip
from inference.format.readers.response import ParsedResponse
from inference.format.readers.search import FORMATS, Found, FoundResponse
from inference.format.readers.unscored import assemble_unscored

_NO_PLACE = re.compile(rf"\A{WHOLE_FILE}[:,] (\w+)")


def collect(found: Iterable[Found]) -> tuple[list[Saved], list[str]]:
    """The traces, and a warning for each part that gave none. A file with no trace at all is refused."""
    parts = _join(found)
    responses = [part.parsed for part in parts if isinstance(part, FoundResponse)]
    check_size(sum(map(_prompt_length, responses)), MAX_BYTES, "The prompts' total")
    results = list(_finished(parts))
    traces = [result for result in results if isinstance(result, Saved)]
    skips = [result for result in results if isinstance(result, Skip)]
    if not traces:
        raise BadFile(_worded(skips[0]) + skips[0].excerpt if skips else f"The file holds none of {FORMATS}.")
    warnings = [f"Skipped. {_worded(skip)}" for skip in skips]
    if len(traces) > 1 and (failed := sum(saved.trace.info.error is not None for saved in traces)):
        warnings.append(f"{failed:,} of the calls failed. Each is kept with its error.")
    return traces, warnings


def _finished(parts: list[Found]) -> Iterator[Saved | Skip]:
    """A response with no logprobs has steps only now, so they are counted again."""
    step_count, allowance = 0, Allowance()
    for part in parts:
        if result := _finish(part, allowance) if isinstance(part, FoundResponse) else part:
            step_count += len(result.trace.steps) if isinstance(result, Saved) else 0
            check_count(step_count, MAX_TOKENS, "tokens")
            yield result


def _worded(skip: Skip) -> str:
    """A reason starts with its place, which goes without saying when it is the whole file."""
    return _NO_PLACE.sub(
        lambda match: match[1] if "_" in match[1] else match[1][0].upper() + match[1][1:], skip.reason
    )


def _join(found: Iterable[Found]) -> list[Found]:
    """The parts in the order in which they start, each stream's pieces joined into its first."""
    parts: list[Found] = []
    latest: dict[Hashable, dict[int, ParsedResponse]] = {}
    token_count = skip_count = 0
    for part in found:
        if isinstance(part, FoundResponse):
            piece = part.parsed
            # Some servers give each event of a stream an id of its own.
            key = (part.reader, part.stream, piece.title, piece.key if part.stream is None else None)
            choices = latest.setdefault(key, {}) if piece.choice is not None else latest.get(key, {})
            if piece.choice is None:
                for parsed in choices.values() if piece.token_count else ():
                    parsed.extend(piece)
                continue
            piece.is_last = part.stream is None if piece.is_last is None else piece.is_last
            earlier = choices.get(piece.choice)
            is_empty = not (piece.entries or any(piece.text))
            if earlier and (
                not earlier.is_last or (is_empty and piece.token_count and part.stream is not None)
            ):
                token_count -= _token_count(earlier)
                earlier.extend(piece)
                earlier.is_last = earlier.is_last or piece.is_last
                token_count += _token_count(earlier)
            elif not (is_empty and piece.is_last and part.stream is not None) or piece.prompt_entries:
                choices[piece.choice] = piece
                token_count += _token_count(piece)
                parts.append(part)
        else:
            token_count += len(part.trace.tokens) if isinstance(part, Saved) else 0
            skip_count += isinstance(part, Skip)
            parts.append(part)
        check_count(token_count, MAX_TOKENS, "tokens")
        if max(skip_count, len(parts) - skip_count) > MAX_TRACES:
            if not any(isinstance(p, Saved) or (isinstance(p, FoundResponse) and _is_kept(p)) for p in parts):
                # What is wrong with the first says more than the limit would.
                break
            check_count(skip_count, MAX_TRACES, "parts that cannot be read")
            check_count(len(parts) - skip_count, MAX_TRACES, "responses or traces")
    return parts


def _finish(part: FoundResponse, allowance: Allowance) -> Saved | Skip | None:
    parsed = part.parsed
    if parsed.is_scored:
        warn_of_merged_tokens(parsed)
        if trace := assemble(parsed, allowance):
            return Saved(trace, parsed.title)
    elif _is_kept(part):
        parsed.warnings += filter(None, [part.reader.how_to_ask])
        return Saved(assemble_unscored(parsed), parsed.title)
    elif part.failure:
        return part.failure
    if not parsed.is_last and not any(parsed.text):
        return None
    advice = " ".join([*parsed.warnings[:1], ENDINGS.get(parsed.finish_reason) or part.reader.how_to_ask])
    return Skip(f"{part.place}: this {parsed.source} response has no logprobs. {advice}")


def _is_kept(part: FoundResponse) -> bool:
    """An error alone, with neither its request nor a name, leaves nothing to keep."""
    parsed = part.parsed
    if part.failure:
        return bool(parsed.title or parsed.request.has_text)
    return parsed.is_scored or parsed.has_content


def _token_count(parsed: ParsedResponse) -> int:
    return len(parsed.entries) + len(parsed.prompt_entries)


def _prompt_length(parsed: ParsedResponse) -> int:
    """A file states a request once, and each choice's trace stores it."""
    return len(parsed.request.prompt or "") + len(msgspec.json.encode(parsed.request.settings))
