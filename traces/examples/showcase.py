"""The front page's summary of what the site can do, with the examples that show it."""

from dataclasses import dataclass

from traces.examples import example_rows, is_tour_coming
from traces.examples.listed import CLIENT
from traces.models import Collection, Status
from traces.services.access.lookup import is_closed
from traces.services.cards import Card, cards_of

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
    shown = {name: row for name, row in rows.items() if row.status == Status.DONE and not is_closed(row)}
    tour = Collection.objects.in_gallery().filter(browser_hash="", client=CLIENT).first()
    urls = {name: row.example_url for name, row in shown.items()}
    if tour:
        urls["tour"] = tour.get_absolute_url()
    return Showcase(
        [Ability(name, text, urls.get(example)) for name, text, example in ABILITIES],
        cards_of([shown[SPECIMEN]])[0] if SPECIMEN in shown else None,
        tour,
        is_coming=not all(row.is_finished for row in rows.values())
        or ("words" in shown and is_tour_coming()),
    )
