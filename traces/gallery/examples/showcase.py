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
    ("See its other choices", "Every token’s candidates, and what the sampler made of them.", "hot"),
    ("Find the cause", "Which words of the prompt, and which parts of the model, gave an answer.", "words"),
    ("Look inside", "Watch a prediction form, layer by layer and head by head.", "bag"),
    ("Change and compare", "Swap a token, switch off a head or steer, and see both runs.", "steering"),
    ("Test many cases", "Run a table through two prompts, and learn which is better.", "study"),
    ("Share or teach", "Collect views with captions, present them, and gather a class’s answers.", "tour"),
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
