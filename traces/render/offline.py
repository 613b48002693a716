"""One HTML file that shows a trace with no server."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice

import msgspec

from inference.errors import InvalidInput
from inference.fields import query_string
from inference.format.answer_fields import read_fields
from inference.format.archive import KeptAnswer
from inference.format.lazy import AnyTrace
from inference.format.parts import Chunks, encoded_chunks, items_chunks, object_chunks
from inference.format.summary import summarize
from inference.format.trace import Trace
from inference.questions import ENTRIES, Question
from inference.questions.parts import PART_QUESTIONS
from traces.render.blocks import blocks_of, given_prompt
from traces.render.facts import badges, caption, facts
from traces.render.page_trace import WINDOW_TOKENS, PageTrace, window_at
from traces.render.standalone import render_standalone

BULKY_PARTS = ("candidates", *PART_QUESTIONS)
# Stands in the template for the streamed data, which comes after all of the user's text.
INLINED = "inlined data"


def offline_html(trace: Trace, title: str, answers: Iterable[KeptAnswer] = ()) -> str:
    parts = {name: encoded_chunks(part) for name in BULKY_PARTS if (part := getattr(trace, name)) is not None}
    kept = [(answer.question, [bytes(answer.json)]) for answer in answers]
    return b"".join(offline_chunks(trace, title, parts, kept)).decode()


def offline_chunks(
    trace: AnyTrace,
    title: str,
    parts: Mapping[str, Chunks],
    answers: Iterable[tuple[Question, Chunks]] = (),
    description: str = "",
) -> Iterator[bytes]:
    """The file, with the JSON of the bulky parts and of the kept answers streamed into it."""
    before, _, after = (
        _frame(trace, title, description, list(parts)).encode().rpartition(b'"%s"' % INLINED.encode())
    )
    keyed = {_answer_key(question): chunks for question, chunks in answers}
    # An answer that is past the limits for its fields still gets its file.
    with suppress(InvalidInput):
        if (found := read_fields(trace)).fields:
            keyed["fields/?"] = [msgspec.json.encode(found)]
    later = items_chunks(islice(chain(trace.prompt_tokens, trace.steps), WINDOW_TOKENS, None))
    members = {"later_tokens": later, "parts": object_chunks(parts), "answers": object_chunks(keyed)}
    inlined = object_chunks(members)
    # As in `script_json`, no text may end the script element.
    return chain([before], (chunk.replace(b"<", b"\\u003c") for chunk in inlined), [after])


def _answer_key(question: Question) -> str:
    """The request by which a view asks this, as `answerKey` in `static/js/lib/sources.js` spells it."""
    return f"{ENTRIES[type(question)].route}?{query_string(question.to_query())}"


def _frame(trace: AnyTrace, title: str, description: str, parts: list[str]) -> str:
    """The page, with only the start of a long text. Its script adds the later tokens."""
    info, tokens = trace.info, list(islice(chain(trace.prompt_tokens, trace.steps), WINDOW_TOKENS))
    prompt_length, count = len(trace.prompt_tokens), len(trace.prompt_tokens) + len(trace.steps)
    window = window_at([0, WINDOW_TOKENS], 0, count) if count > WINDOW_TOKENS else None
    blocks = blocks_of(info.turns, prompt_length)
    page = PageTrace(
        None, title, caption(info), "done", info, tokens, prompt_length, parts, window=window, blocks=blocks
    )
    context = {
        "title": title,
        "note": description,
        "trace": trace,
        "facts": facts(info),
        "badges": badges(info),
        "summary": summarize(trace.steps),
        "given": None if prompt_length else given_prompt(info),
        "page_trace": page,
        "inlined": INLINED,
    }
    return render_standalone("traces/offline.html", "offline", context)
