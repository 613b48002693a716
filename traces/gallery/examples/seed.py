"""What a new gallery starts with. Only requests are written here: a worker makes the traces.

Each example is made once in an installation's life, which a `OneTimeTask` records, so one that the operator
deletes stays away.
"""

from collections.abc import Collection as Aliases
from collections.abc import Mapping
from dataclasses import replace

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet

from inference.catalog import BUILT_IN
from inference.hub.files import is_cached
from inference.requests import Request
from traces.access.lookup import is_closed
from traces.conf import site_catalog
from traces.gallery.examples import study, tour
from traces.gallery.examples.listed import EXAMPLES, GPT2, Example
from traces.models import OneTimeTask, Priority, Status, Study, TraceRow, Visibility
from traces.models.owned import EXAMPLES_CLIENT
from traces.trace import queue

STARTED = "examples started"
STUDY, TOUR = "study", "tour"
SEED = 7


def queue_examples() -> None:
    """At each start: those that need no model but the default, and again any that failed."""
    if site_catalog().get().server is not None:
        # They show a model's insides, and nobody asked to spend a server's tokens.
        return
    with transaction.atomic():
        OneTimeTask.objects.select_for_update().get_or_create(name=STARTED)
        _describe_blank()
        _forget_failed()
        _queue(_waiting(), [site_catalog().default])


def add_waiting_examples(served: Aliases[str]) -> None:
    """A worker's periodic look: those whose model has reached its machine, and the tour once it is ready."""
    if not (settings.HEATMAP_EXAMPLES and (started := OneTimeTask.objects.filter(name=STARTED)).exists()):
        return
    waiting = _waiting()
    wanted = {_model_of(EXAMPLES[name]) if name in EXAMPLES else GPT2 for name in waiting}
    ready = [alias for alias in wanted if alias in served and is_cached(site_catalog().get(alias))]
    if not ready:
        return
    with transaction.atomic():
        started.select_for_update().get()
        _queue(waiting := _waiting(), ready)
        if GPT2 in ready and _is_built_in(GPT2):
            _add_study_and_tour(waiting)


def example_links(rows: Mapping[str, TraceRow], made: Study | None) -> dict[str, str]:
    """By name, the address of each example that is done, and that the operator has left open."""
    shown = {name: row for name, row in rows.items() if row.status == Status.DONE and not is_closed(row)}
    links = {name: row.example_url for name, row in shown.items() if EXAMPLES[name].beside in ("", *shown)}
    if made and made.status == Status.DONE and not is_closed(made):
        links[STUDY] = made.get_absolute_url()
    return links


def is_tour_coming() -> bool:
    """True from when its traces are queued until it is made."""
    waiting = _waiting() if settings.HEATMAP_EXAMPLES else []
    return TOUR in waiting and "words" not in waiting and _is_built_in(GPT2)


def example_rows() -> dict[str, TraceRow]:
    """By name, those that exist."""
    names = {example.title: name for name, example in EXAMPLES.items()}
    return {names[row.title]: row for row in _rows() if row.title in names}


def _rows() -> QuerySet[TraceRow]:
    # Naming every status lets the index on status and client serve.
    return TraceRow.objects.filter(status__in=Status.values, client=EXAMPLES_CLIENT, is_example=True)


def _waiting() -> list[str]:
    made = set(OneTimeTask.objects.values_list("name", flat=True))
    return [name for name in [*EXAMPLES, STUDY, TOUR] if _task(name) not in made]


def _queue(names: list[str], ready: Aliases[str]) -> None:
    rows = example_rows()
    for name in names:
        example = EXAMPLES.get(name)
        if example is None or (model := _model_of(example)) not in ready:
            continue
        _mark(name)
        is_as_described = example.params.model is None or _is_built_in(model)
        if is_as_described and (not example.beside or example.beside in rows):
            visibility = Visibility.PUBLIC if example.is_listed else Visibility.UNLISTED
            row = rows[name] = TraceRow(
                title=example.title, visibility=visibility, is_example=True, model_label=model
            )
            if example.params.ablate or example.params.edits:
                row.parent, row.family, row.relation = (
                    rows[example.beside],
                    rows[example.beside].family,
                    "rerun",
                )
            _describe(row, example, rows)
            request = Request(replace(example.params, model=model, seed=SEED))
            queue.queue_traces([(row, request)], client=EXAMPLES_CLIENT, priority=Priority.EXAMPLE)


def _add_study_and_tour(waiting: list[str]) -> None:
    if STUDY in waiting:
        study.make()
        _mark(STUDY)
    # The tour's captions give GPT-2's numbers, so it leaves out what another default model made.
    rows = {name: row for name, row in example_rows().items() if row.model_label == GPT2}
    made, are_done = study.find(), all(row.status == Status.DONE for row in rows.values())
    if TOUR in waiting and are_done and (made is None or made.is_finished):
        tour.make(example_links(rows, made))
        _mark(TOUR)


def _describe(row: TraceRow, example: Example, rows: dict[str, TraceRow]) -> None:
    is_gpt2 = row.model_label == GPT2 and _is_built_in(GPT2)
    row.description = f"{example.notice} {example.in_gpt2 * is_gpt2}".strip()
    if not example.beside or example.beside in rows:
        row.example_url = example.opens.format(id=row.pk, beside=example.beside and rows[example.beside].pk)
    if is_gpt2 and example.gpt2_token is not None:
        row.example_url += f"?token={example.gpt2_token}"


def _describe_blank() -> None:
    """Release 1.0 stored its examples with no description. What is true of them depends on the catalog."""
    rows = example_rows()
    for name, row in rows.items():
        if not (row.description or row.example_url):
            _describe(row, EXAMPLES[name], rows)
            row.save(update_fields=["description", "example_url"])


def _forget_failed() -> None:
    """As after a first start with no network. One that opens beside a failed one goes with it."""
    rows = example_rows()
    failed = {name for name, row in rows.items() if row.status == Status.FAILED}
    for name, row in rows.items():
        if name in failed or EXAMPLES[name].beside in failed:
            queue.remove(row)
            OneTimeTask.objects.filter(name=_task(name)).delete()


def _model_of(example: Example) -> str:
    return example.params.model or site_catalog().default


def _is_built_in(alias: str) -> bool:
    """A models file can give the alias to other weights, of which the examples' claims would be false."""
    return site_catalog().get(alias) in BUILT_IN


def _mark(name: str) -> None:
    OneTimeTask.objects.get_or_create(name=_task(name))


def _task(name: str) -> str:
    return f"example: {name}"
