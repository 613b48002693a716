"""SGLang's own `/generate` and its offline engine, whole or streamed."""

from collections.abc import Iterator

from msgspec import UNSET, Struct, UnsetType, field

from inference.format.readers.response import Entry, ParsedResponse, Reader, id_label
from inference.format.trace import Index


class Scored(Struct, array_like=True, gc=False):
    logprob: float | None = None
    id: Index | None = None
    # Null unless `return_text_in_logprobs` was asked for.
    text: str | None = None


class Finish(Struct):
    type: str | None = None


class MetaInfo(Struct):
    id: str | None = None
    finish_reason: Finish | str | UnsetType | None = UNSET
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    input_token_logprobs: list[Scored] | None = None
    input_top_logprobs: list[list[Scored] | None] | None = None
    output_token_logprobs: list[Scored] | None = None
    output_top_logprobs: list[list[Scored] | None] | None = None


class Response(Struct):
    text: str = ""
    index: Index = 0
    meta_info: MetaInfo = field(default_factory=MetaInfo)


def read(response: Response) -> Iterator[ParsedResponse]:
    meta = response.meta_info
    steps, prompt = meta.output_token_logprobs or [], meta.input_token_logprobs or []
    finish = meta.finish_reason.type if isinstance(meta.finish_reason, Finish) else meta.finish_reason
    parsed = ParsedResponse(
        source="SGLang",
        text=[response.text],
        key=meta.id,
        choice=response.index,
        is_last=meta.finish_reason is not None,
        # By default, each event of a stream holds all that came before it.
        repeats=meta.completion_tokens == len(steps),
        finish=finish or None,
    )
    parsed.entries = list(
        map(_entry, steps, parsed.beside(steps, meta.output_top_logprobs, "lists of candidates"))
    )
    # Unless `logprob_start_len` is 0, the list is only the prompt's end: by default, one unscored token.
    left_out = (meta.prompt_tokens or 0) - len(prompt)
    if len(prompt) > 1 or left_out <= 0:
        listed = parsed.beside(prompt, meta.input_top_logprobs, "lists of candidates")
        parsed.prompt_entries = list(map(_entry, prompt, listed))
        if left_out > 0:
            parsed.warnings.append(f"The response lacks the first {left_out} tokens of its prompt.")
    yield parsed


def _entry(scored: Scored, alternatives: list[Scored] | None = None) -> Entry:
    token = id_label(scored.id) if scored.text is None else scored.text
    return Entry(token, scored.logprob, top_logprobs=list(map(_entry, alternatives or ())), id=scored.id)


READER = Reader(
    ("meta_info",),
    Response,
    read,
    'Add "return_logprob": true, "top_logprobs_num": 5 and "return_text_in_logprobs": true to the request.',
)
