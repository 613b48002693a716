"""The gallery's study, which is the first that the form for a study offers."""

import logging

from inference.errors import HeatmapError
from traces.access.viewers import Viewer
from traces.gallery.examples.listed import GPT2
from traces.models import Status, Study, Visibility
from traces.models.owned import EXAMPLES_CLIENT
from traces.studies.examples import EXAMPLES
from traces.studies.submit import submit

logger = logging.getLogger(__name__)

DESCRIPTION = (
    "Left alone, GPT-2 calls every review positive. After two examples, it gets 22 of the 24 right. "
    "A language model wrote and labelled the reviews, and this wording was the best of 13 tried on them."
)


def make() -> None:
    example = EXAMPLES["reviews"]
    variants = [variant | {"model": GPT2} for variant in example.definition["variants"]]
    sharing = {"title": example.title, "description": DESCRIPTION, "visibility": Visibility.PUBLIC.value}
    try:
        created = submit(
            Viewer.operator(), example.definition | sharing | {"variants": variants, "cases": example.cases}
        )
    except HeatmapError as error:
        # The operator's limits may be lower than it needs.
        logger.warning("example study not made", extra={"reason": error.message})
    else:
        Study.objects.filter(pk=created.row.pk).update(client=EXAMPLES_CLIENT)


def find() -> Study | None:
    return Study.objects.filter(status__in=Status.values, client=EXAMPLES_CLIENT).first()
