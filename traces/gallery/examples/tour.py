"""The guided tour: a collection of the examples, each on the view that shows its point."""

from collections.abc import Mapping

from traces.access.viewers import Viewer
from traces.collections import editing
from traces.models import Collection, Visibility
from traces.models.owned import EXAMPLES_CLIENT

TITLE = "A short tour"
DESCRIPTION = "What this site can show you, in a few minutes. Every view is real and live, so click around."
# The example's name, what is added to its address, and the caption.
STOPS = (
    (
        "odd word",
        "",
        "**Colour is surprise.** A model reads a text in pieces called tokens, and gives each a probability. "
        "The stronger the colour, the less it expected that one. "
        "It wanted a kitchen `table`, not a `volcano`.",
    ),
    (
        "fact",
        "?token=10&view=sampler",
        "**It chooses among many.** `Paris` is GPT-2’s first choice here, yet has only 7%. "
        "Drag the temperature to see how the sampler, which makes the pick, changes those odds.",
    ),
    (
        "outcomes",
        "",
        "**One answer is one draw.** Here the model is asked again and again, and its answers are counted. "
        "`Sydney` is its favourite, yet most samples say something else.",
    ),
    (
        "words",
        "",
        "**Find the words that caused an answer.** Each word is deleted in turn, and the answer is measured "
        "again. Without `Paris`, `French` falls from 73% to 6%.",
    ),
    (
        "milk",
        "",
        "**See which parts carry it.** With John as the giver, the answer flips to `Mary`. Each cell tests "
        "one place inside the model, by copying in its state from the first prompt. Up to layer 8, copying "
        "at the name brings `John` back. From layer 9, copying at the last word does.",
    ),
    (
        "steering",
        "",
        "**Change something, and compare.** Both sides have the same prompt. In B, the model is steered: "
        "its inner state is pushed toward “It was terrible”, and away from “It was wonderful”.",
    ),
    (
        "study",
        "",
        "**One prompt is an anecdote.** A study runs a table of cases through several prompts, and says "
        "whether the difference is more than chance. Any row opens as a trace.",
    ),
)


def make(links: Mapping[str, str]) -> None:
    """`links` are the addresses of the examples that there are, by name."""
    items = [{"url": links[name] + query, "caption": text} for name, query, text in STOPS if name in links]
    if items:
        sharing = {"title": TITLE, "description": DESCRIPTION, "visibility": Visibility.PUBLIC.value}
        created = editing.create(Viewer.operator(), {**sharing, "items": items, "share_unlisted": True})
        Collection.objects.filter(pk=created.row.pk).update(client=EXAMPLES_CLIENT)


def find() -> Collection | None:
    # With no browser, the index on that column serves.
    return Collection.objects.in_gallery().filter(browser_hash="", client=EXAMPLES_CLIENT).first()
