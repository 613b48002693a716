"""Small studies that the form can start from. Their cases were written and labelled by a language model."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Example:
    """`offer` is its button's text, and `cases` are as they would be pasted."""

    offer: str
    title: str
    cases: str
    definition: dict[str, Any]


REVIEWS = """\
text,label
The lid came cracked and it leaks.,negative
Works perfectly and looks lovely.,positive
It broke after two days.,negative
My kids love it and use it daily.,positive
A waste of money.,negative
Better than I had hoped.,positive
The battery is dead within an hour.,negative
"Fast delivery, and a perfect fit.",positive
Nobody answered my emails.,negative
I would happily buy it again.,positive
"Flimsy, noisy and hard to clean.",negative
Easy to set up and very quiet.,positive
The colour faded in the first wash.,negative
The best coffee I have made at home.,positive
I sent it back the same day.,negative
"Not cheap, but worth every penny.",positive
"Great, another charger that melts.",negative
I have no complaints at all.,positive
It smells awful.,negative
Comfortable from the first day.,positive
Half of the screws were missing.,negative
Still going strong after five years.,positive
I wanted to like it.,negative
The staff were kind and helpful.,positive
"""

SHOWN_REVIEWS = """\
Review: Excellent quality, I love it.
The quality is great.

Review: It stopped working.
The quality is terrible.

"""
ASKED_REVIEW = "Review: {{text}}\nThe quality is"

NAMES = """\
giver,receiver,place,thing
John,Mary,shops,bag
Tom,James,park,ball
Dan,Sarah,office,key
Martin,Amy,station,drink
Alice,Paul,garden,book
Laura,David,school,ring
Peter,Anna,beach,hat
Emma,Mark,market,apple
"""

OPENINGS = """\
opening
The cat sat on the
"Once upon a time, there was"
The capital of Australia is
"To make bread, first"
My favourite number is
The experiment failed because
"""

ADDENDS = (
    *((2, 2), (1, 3), (5, 4), (3, 7), (6, 6), (8, 5), (9, 7), (10, 10), (12, 7), (15, 15), (20, 30), (14, 9)),
    *((23, 45), (38, 17), (56, 29), (64, 48), (100, 200), (125, 75), (347, 185), (999, 1)),
)
SUMS = "a,b,sum\n" + "".join(f"{a},{b},{a + b}\n" for a, b in ADDENDS)


def _gift(subject: str) -> str:
    return "When {{giver}} and {{receiver}} went to the {{place}}, " + subject + " gave the {{thing}} to"


EXAMPLES = {
    "reviews": Example(
        "Compare two wordings",
        "Do examples in the prompt help with reviews?",
        REVIEWS,
        {
            "variants": [
                {"name": "no examples", "prompt": ASKED_REVIEW},
                {"name": "two examples", "prompt": SHOWN_REVIEWS + ASKED_REVIEW},
            ],
            "labels": {
                "positive": [" good", " great", " excellent"],
                "negative": [" bad", " terrible", " awful"],
            },
            "expected": "{{label}}",
        },
    ),
    "sums": Example(
        "Grade a table of sums",
        "Can it add?",
        SUMS,
        {
            "variants": [
                {
                    "name": name,
                    "model": "smollm2-135m-instruct",
                    "prompt": prompt,
                    "use_chat_template": is_chat,
                }
                | {"temperature": 0, "max_new_tokens": 24, "stop": [] if is_chat else ["\n"]}
                for name, prompt, is_chat in (
                    ("question", "What is {{a}} + {{b}}?", True),
                    ("worked lines", "4 + 3 = 7\n21 + 36 = 57\n{{a}} + {{b}} =", False),
                )
            ],
            "labels": None,
            "expected": "{{sum}}",
            "answer": "number",
        },
    ),
    "names": Example(
        "Find the heads behind an answer",
        "Who gets the gift?",
        NAMES,
        {
            "variants": [
                {"name": "clean", "prompt": _gift("{{giver}}"), "add_bos": True},
                {"name": "swapped", "prompt": _gift("{{receiver}}"), "add_bos": True},
            ],
            "labels": {"receiver": [" {{receiver}}"], "giver": [" {{giver}}"]},
            "expected": "receiver",
        },
    ),
    "temperatures": Example(
        "Generate at two temperatures",
        "What does the temperature change?",
        OPENINGS,
        {
            "variants": [
                {
                    "name": name,
                    "prompt": "{{opening}}",
                    "temperature": temperature,
                    "max_new_tokens": 16,
                }
                for name, temperature in (("cool", 0.3), ("hot", 1.2))
            ],
            "labels": None,
        },
    ),
}
