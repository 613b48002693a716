"""What a new gallery starts with. Only the requests are written here: the worker makes the traces."""

from dataclasses import dataclass, replace

from django.db import transaction

from inference.params import Ablation, Params
from inference.requests import Request
from traces.conf import site_catalog
from traces.models import OneTimeTask, Priority, Status, TraceRow, Visibility
from traces.queue import queue_traces


@dataclass(frozen=True)
class Example:
    title: str
    params: Params


EXAMPLES = (
    Example(
        "A fact, then guesswork",
        Params("The Eiffel Tower is in the city of", temperature=0.5, max_new_tokens=24),
    ),
    Example(
        "Greedy decoding falls into a loop",
        Params("The meaning of life is", temperature=0, max_new_tokens=56),
    ),
    Example(
        "A hot sampler takes long shots",
        Params(
            "To make pancakes, first mix the flour with", temperature=1.5, sample_top_k=50, max_new_tokens=32
        ),
    ),
    Example(
        "Nonsense is hard once and easy twice",
        Params("Repeat after me:", continuation=" violet anchor seven marble, violet anchor seven marble"),
    ),
    Example(
        "Scoring a text: find the odd word",
        Params(
            "She poured herself a cup of",
            continuation=" coffee, sat down at the kitchen volcano and read the paper.",
        ),
    ),
)

# GPT-2's name-mover heads, as found by Wang et al., "Interpretability in the Wild" (arXiv:2211.00593).
NAME_MOVERS = (Ablation(9, 6), Ablation(9, 9), Ablation(10, 0))
JOHN_AND_MARY = Params(
    "When John and Mary went to the shops, John gave the bag to", continuation=" Mary", add_bos=True
)


def queue_examples() -> None:
    """Once in an installation's life, unless every one failed, as on a first start with no network."""
    if site_catalog().get().server is not None:
        # They show a model's insides, and nobody asked to spend a server's tokens.
        return
    with transaction.atomic():
        _, is_first_start = OneTimeTask.objects.select_for_update().get_or_create(name="examples queued")
        earlier = TraceRow.objects.filter(is_example=True)
        if not is_first_start and set(earlier.values_list("status", flat=True)) != {Status.FAILED}:
            return
        earlier.delete()
        for example in EXAMPLES:
            _queue(example)
        if site_catalog().default == "gpt2":
            intact = _queue(Example("John and Mary: who gets the bag?", JOHN_AND_MARY))
            ablated = Example(
                "John and Mary, with the name-mover heads off", replace(JOHN_AND_MARY, ablate=NAME_MOVERS)
            )
            _queue(ablated, parent=intact, family=intact.family, relation="rerun")


def _queue(example: Example, **columns: object) -> TraceRow:
    row = TraceRow(title=example.title, visibility=Visibility.PUBLIC, is_example=True, **columns)
    request = Request(replace(example.params, model=site_catalog().default, seed=7))
    queue_traces([(row, request)], client="examples", priority=Priority.EXAMPLE)
    return row
