"""Naming and storing the traces that a file gave."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from inference.format.archive import Saved
from inference.format.parts import pack
from inference.params import Params
from traces import storage
from traces.jobs.answer_cache import cache_answer
from traces.models import TraceRow
from traces.models.owned import TITLE_LENGTH
from traces.render.facts import default_title
from traces.trace.read import packed_outline

# A batch's output has a trace on each line. This many count as one request against the rate limit.
TRACES_PER_REQUEST = 20


def store_imported(
    pairs: Sequence[tuple[TraceRow, Saved]], within: AbstractContextManager[None] | None = None
) -> None:
    """Save new rows with their requests and answers. `within` is as for `storage.store_finished`."""
    requests = {row.pk: storage.pack_parts(request=saved.request) for row, saved in pairs}
    answers = [
        (row, kept.question, pack(kept.value, kept.question.answer_type))
        for row, saved in pairs
        for kept in saved.answers
    ]

    @contextmanager
    def with_the_rest() -> Iterator[None]:
        with within or nullcontext():
            yield
            storage.write_parts(requests)
            for row, question, blob in answers:
                cache_answer(row, question, blob)

    storage.store_finished([(row, saved.trace) for row, saved in pairs], within=with_the_rest())
    storage.write_parts({row.pk: {"outline": packed_outline(row, saved.trace)} for row, saved in pairs})


def title_of(saved: Saved, given: str | None, file_name: str, *, is_alone: bool) -> str:
    info, own = saved.trace.info, saved.title if saved.title and saved.title.strip() else ""
    if given and own and not is_alone:
        # A batch's names tell its traces apart, so it is the given title that is cut to fit.
        return f"{given[: max(TITLE_LENGTH - len(own) - 2, TITLE_LENGTH // 4)]}: {own}"
    text = next((text for text in (info.prompt, info.text) if text and text.strip()), file_name)
    return given or own or default_title(Params(prompt=text))
