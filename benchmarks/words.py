"""Which words: how often ranking by `effect`, and by `support`, finds the subject of a fact.

The facts, their subjects and the list of function words were written by a model, before any was measured.
"""

import re
from collections.abc import Callable

from inference.answers import answer
from inference.catalog import Catalog
from inference.engine import make_trace
from inference.loading import ModelPool
from inference.params import parse_params
from inference.questions import InfluenceQuestion, SpanEffect
from inference.requests import Request

MODELS = ("gpt2", "smollm2-135m-instruct")
# The subject is in brackets, and the last word is the answer.
FACTS = """\
The capital of [Italy] is Rome
The capital city of [Japan] is Tokyo
The largest city in [Egypt] is Cairo
The official language of [Brazil] is Portuguese
People in [Mexico] mostly speak Spanish
The currency of [India] is the rupee
The [Colosseum] is located in the city of Rome
The [Kremlin] stands in the centre of Moscow
The [Statue of Liberty] is in the state of New
[Toronto] is a city in Canada
[Kenya] is a country on the continent of Africa
The river that flows through [London] is the Thames
[Tiger Woods] plays the sport of golf
[Serena Williams] is a professional player of tennis
[Lionel Messi] was born in the country of Argentina
[Jimi Hendrix] was famous for playing the guitar
[Hamlet] was written by William
The theory of [relativity] was developed by Albert
The [iPhone] is made by Apple
[Windows] is a product of Microsoft
The founder of [Facebook] is Mark
[Toyota] is a company from Japan
The chemical symbol for [iron] is Fe
[Bees] are known for making honey
The colour of [grass] is green
A baby [dog] is called a puppy
The opposite of [hot] is cold
The day after [Monday] is Tuesday
The [Pope] lives in the Vatican
The holy book of [Islam] is the Quran""".splitlines()
FUNCTION_WORDS = {
    "a",
    "after",
    "are",
    "by",
    "for",
    "from",
    "in",
    "is",
    "of",
    "on",
    "that",
    "the",
    "through",
    "was",
}
MEASURES: dict[str, Callable[[SpanEffect], float | None]] = {
    "effect": lambda span: span.effect,
    "support": lambda span: span.support,
}


def spans_of(pool: ModelPool, alias: str, fact: str) -> list[SpanEffect]:
    """Of the answer's first token, after the rest of the fact as plain text."""
    prompt, _, word = re.sub(r"[][]", "", fact).rpartition(" ")
    params = parse_params(
        {"prompt": prompt, "continuation": f" {word}", "use_chat_template": False, "probes": []}
    )
    trace = make_trace(pool.get(alias), Request(params))
    spans: list[SpanEffect] = answer(InfluenceQuestion.about(trace, step=0), pool).spans
    return spans


def main() -> None:
    pool = ModelPool(Catalog.load())
    subjects = [set(re.split(r"[][]", fact)[1].lower().split()) - FUNCTION_WORDS for fact in FACTS]
    print(
        f"Of {len(FACTS)} facts: a function word comes first; the subject is first; it is in the first three"
    )
    for alias in MODELS:
        found = [spans_of(pool, alias, fact) for fact in FACTS]
        for name, measure in MEASURES.items():
            grammar = first = in_three = 0
            for subject, spans in zip(subjects, found, strict=True):
                words = [
                    span.text.strip().lower() for span in sorted(spans, key=lambda s: -(measure(s) or 0))
                ]
                grammar += words[0] in FUNCTION_WORDS
                first += words[0] in subject
                in_three += not subject.isdisjoint(words[:3])
            print(f"{alias}, by {name}: {grammar}; {first}; {in_three}")


if __name__ == "__main__":
    main()
