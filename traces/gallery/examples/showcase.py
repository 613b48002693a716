"""The front page's summary of what the site can do, with the examples that show it."""

from dataclasses import dataclass

from django.urls import reverse

from traces.access.kinds import Card, cards_of
from traces.gallery.examples import study, tour
from traces.gallery.examples.seed import TOUR, example_links, example_rows, is_tour_coming
from traces.models import Collection, Status
from traces.models.trace import UNFINISHED

SPECIMEN, CALLS = "odd word", "calls"
# With the name of the example, or the page, that shows each.
ABILITIES = (
    ("See its other choices", "What else the model could have written, and how one was picked.", "hot"),
    ("Record your app", "Keep each call that it makes, and find the field it was least sure of.", CALLS),
    ("Explain a whole answer", "Which document it rests on, and whether it would come again.", "sources"),
    ("Find the cause", "Which words of the prompt, and which heads or neurons, led to a token.", "words"),
    ("Look inside", "Watch an answer take shape as it passes through the model’s layers.", "bag"),
    ("Change and compare", "Change a word, a part or the whole model, and see both results.", "steering"),
    ("Test many cases", "Grade two prompts on a spreadsheet of cases, and see which is better.", "study"),
    ("Share or teach", "Present your findings as slides, or gather a class’s answers.", "tour"),
)


@dataclass(frozen=True)
class Ability:
    """`url` is None while its example is not there."""

    name: str
    text: str
    url: str | None


@dataclass(frozen=True)
class Showcase:
    abilities: list[Ability]
    specimen: Card | None
    tour: Collection | None
    is_coming: bool


def showcase_of_examples() -> Showcase:
    rows = example_rows()
    links, guide = example_links(rows, study.find()), tour.find()
    links[CALLS] = reverse("calls")
    if guide:
        links[TOUR] = guide.get_absolute_url()
    statuses = {row.status for row in rows.values()}
    return Showcase(
        [Ability(name, text, links.get(example)) for name, text, example in ABILITIES],
        cards_of([rows[SPECIMEN]])[0] if SPECIMEN in links else None,
        guide,
        is_coming=bool(statuses.intersection(UNFINISHED)) or (statuses == {Status.DONE} and is_tour_coming()),
    )
