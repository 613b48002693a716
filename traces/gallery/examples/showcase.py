"""The front page's summary of what the site can do, with the examples that show it."""

from dataclasses import dataclass

from traces.access.kinds import Card, cards_of
from traces.gallery.examples import study, tour
from traces.gallery.examples.seed import TOUR, example_links, example_rows, is_tour_coming
from traces.models import Collection, Status
from traces.models.trace import UNFINISHED

SPECIMEN = "odd word"
# With the name of the example that shows each.
ABILITIES = (
    ("See its other choices", "What else the model could have written, and how one was picked.", "hot"),
    ("Find the cause", "Which words of the prompt, and parts of the model, led to an answer.", "words"),
    ("Look inside", "Watch an answer take shape as it passes through the model’s layers.", "bag"),
    ("Change and compare", "Change a word or a part of the model, and see both results.", "steering"),
    ("Test many cases", "Try two prompts on a spreadsheet of cases, and see which is better.", "study"),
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
    if guide:
        links[TOUR] = guide.get_absolute_url()
    statuses = {row.status for row in rows.values()}
    return Showcase(
        [Ability(name, text, links.get(example)) for name, text, example in ABILITIES],
        cards_of([rows[SPECIMEN]])[0] if SPECIMEN in links else None,
        guide,
        is_coming=bool(statuses.intersection(UNFINISHED)) or (statuses == {Status.DONE} and is_tour_coming()),
    )
