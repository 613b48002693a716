"""Gemini's `generateContent`, whole or streamed. Keys are in camelCase, or snake_case from the SDK."""

from collections.abc import Iterator

from msgspec import Struct

from inference.format.readers.response import CallPiece, Entry, Function, ParsedResponse, Reader, parse_time
from inference.format.trace import Index


class Scored(Struct, gc=False):
    token: str | None = None
    tokenId: Index | None = None
    token_id: Index | None = None
    logProbability: float | None = None
    log_probability: float | None = None


class Alternatives(Struct, gc=False):
    candidates: list[Scored] | None = None


class Logprobs(Struct):
    chosenCandidates: list[Scored] | None = None
    chosen_candidates: list[Scored] | None = None
    topCandidates: list[Alternatives] | None = None
    top_candidates: list[Alternatives] | None = None


class Part(Struct):
    text: str | None = None
    thought: bool | None = None
    functionCall: Function | None = None
    function_call: Function | None = None


class Content(Struct):
    parts: list[Part] | None = None


class Answer(Struct):
    index: Index | None = None
    content: Content | None = None
    logprobsResult: Logprobs | None = None
    logprobs_result: Logprobs | None = None
    finishReason: str | int | None = None
    finish_reason: str | int | None = None


class Response(Struct):
    candidates: list[Answer] | None = None
    responseId: str | None = None
    response_id: str | None = None
    modelVersion: str | None = None
    model_version: str | None = None
    createTime: str | None = None
    create_time: str | None = None


def read(response: Response) -> Iterator[ParsedResponse]:
    for place, answer in enumerate(response.candidates or ()):
        parts = (answer.content or Content()).parts or []
        finish = answer.finishReason or answer.finish_reason
        logprobs = answer.logprobsResult or answer.logprobs_result or Logprobs()
        parsed = ParsedResponse(
            source="Gemini",
            text=[part.text or "" for part in parts if not part.thought],
            calls=[CallPiece(call) for part in parts if (call := part.functionCall or part.function_call)],
            key=response.responseId or response.response_id,
            choice=place if answer.index is None else answer.index,
            is_last=bool(finish),
            model=response.modelVersion or response.model_version,
            finish=str(finish) if finish else None,
            created=parse_time(response.createTime or response.create_time),
        )
        chosen = logprobs.chosenCandidates or logprobs.chosen_candidates or []
        listed = parsed.beside(chosen, logprobs.topCandidates or logprobs.top_candidates, "topCandidates")
        parsed.entries = list(map(_entry, chosen, listed))
        if any(part.thought for part in parts):
            parsed.warnings.append("The model's thoughts have no logprobs, so they were left out.")
        yield parsed


def _entry(scored: Scored, alternatives: Alternatives | None = None) -> Entry:
    return Entry(
        scored.token or "",
        scored.log_probability if scored.logProbability is None else scored.logProbability,
        top_logprobs=[_entry(other) for other in alternatives.candidates or ()] if alternatives else None,
        id=scored.token_id if scored.tokenId is None else scored.tokenId,
    )


_ADVICE = 'Add "responseLogprobs": true and "logprobs": 5 to the request\'s "generationConfig".'
READERS = (
    Reader(("candidates", "usageMetadata", "promptFeedback"), Response, read, _ADVICE),
    Reader(("logprobsResult", "logprobs_result"), Answer, lambda answer: read(Response([answer])), _ADVICE),
)
