"""The examples, and what to notice in each. `tests/traces/gallery` checks each claim."""

from dataclasses import dataclass, replace

from inference.params import Ablation, Params
from inference.params.conversation import Message
from inference.params.edits import Edit

GPT2, CHAT_MODEL = "gpt2", "smollm2-135m-instruct"
COMPARED = "/compare/?a={beside}&b={id}"


@dataclass(frozen=True)
class Example:
    """With no model in `params`, it runs on the site's default, and only GPT-2's gets `in_gpt2`, and
    opens on the `gpt2_token` that this speaks of.

    `opens` is the address of its view, where `{beside}` is the id of the example of that name.
    """

    title: str
    notice: str
    params: Params
    opens: str = "/t/{id}/"
    in_gpt2: str = ""
    gpt2_token: int | None = None
    beside: str = ""
    is_listed: bool = True


# GPT-2's name-mover heads, as found by Wang et al., "Interpretability in the Wild" (arXiv:2211.00593).
NAME_MOVERS = (Ablation(9, 6), Ablation(9, 9), Ablation(10, 0))
BAG = Params("When John and Mary went to the shops, John gave the bag to", GPT2, " Mary", add_bos=True)
MILK = Params(
    "After John and Mary went to the store, Mary gave a bottle of milk to", GPT2, " John", add_bos=True
)
MARY = 5335
RESTAURANT = Params("I went to the new restaurant, and the food was", GPT2, temperature=0, max_new_tokens=6)
SOURED = Edit("add", "resid_pre", 6, plus=("It was terrible",), minus=("It was wonderful",), strength=1)
CONVERSATION = (
    Message("user", "My sister Anna lives in Madrid and I live in Oslo."),
    Message("assistant", "Two lovely cities!"),
    Message("user", "Where does Anna live?"),
)
NOTICES = """\
The Halvard Bridge opened in 1932.
The town library is closed on Mondays.
The ferry to Orsay leaves at noon.
Tell a visitor about the town."""
TOLD = " The library is closed on Mondays. The bridge opened in 1932. There is a market every Friday."
REVIEW_SCHEMA = {
    "type": "object",
    "properties": {"dish": {"enum": ["soup", "pizza", "salad"]}, "mood": {"enum": ["glad", "sad", "cross"]}},
    "required": ["dish", "mood"],
    "additionalProperties": False,
}
KEYS = Params("The keys on the cabinet", GPT2, " are")
IS = 318

# A site's examples are found by their titles, so changing one takes a migration.
EXAMPLES = {
    # The front page shows it, so it is made first.
    "odd word": Example(
        "Scoring a text: find the odd word",
        "The model wrote none of this. It read it, and the strongest colour marks what it least expected.",
        Params(
            "She poured herself a cup of",
            continuation=" coffee, sat down at the kitchen volcano and read the paper.",
        ),
        in_gpt2="“volcano” had a chance of 3 in a billion.",
        gpt2_token=13,
    ),
    "fact": Example(
        "A fact, then guesswork",
        "Click a token to see what else the model considered there.",
        Params("The Eiffel Tower is in the city of", temperature=0.5, max_new_tokens=24),
        in_gpt2="Paris is its first choice, yet has only 7%.",
    ),
    "loop": Example(
        "Greedy decoding falls into a loop",
        "At temperature 0 the likeliest token always wins, so a text can repeat itself.",
        Params("The meaning of life is", temperature=0, max_new_tokens=56),
        in_gpt2="Each round makes the next one likelier, until the colour has all but gone.",
    ),
    "hot": Example(
        "A hot sampler takes long shots",
        "At temperature 1.5, unlikely tokens get drawn. "
        "Drag the temperature down, and watch their chances shrink.",
        Params(
            "To make pancakes, first mix the flour with", temperature=1.5, sample_top_k=50, max_new_tokens=32
        ),
        "/t/{id}/?view=sampler",
    ),
    "repeat": Example(
        "Nonsense is hard once and easy twice",
        "Four random words come twice. Compare their colours the first time and the second.",
        Params("Repeat after me:", continuation=" violet anchor seven marble, violet anchor seven marble"),
        in_gpt2="“anchor” goes from 3 in a million to 62%.",
        gpt2_token=10,
    ),
    "bag": Example(
        "John and Mary: who gets the bag?",
        "Read the layers from the first to the last: “Mary” takes the lead only at layer 9, and ends at 70%.",
        BAG,
        "/t/{id}/?view=layers",
    ),
    "bag ablated": Example(
        "John and Mary, with the name-mover heads off",
        "The three heads that copy the name are off, yet “Mary” only falls from 70% to 58%.",
        replace(BAG, ablate=NAME_MOVERS),
        COMPARED,
        beside="bag",
    ),
    "words": Example(
        "Which words caused the answer?",
        "Each word is deleted in turn. Without “Paris”, the answer “French” falls from 73% to 6%.",
        Params("My sister grew up in Paris and works as a nurse. She speaks fluent", GPT2, " French"),
        "/t/{id}/?view=words",
    ),
    "milk corrupted": Example(
        "Patching: the changed prompt",
        "John is now the giver, so the model expects Mary.",
        replace(MILK, prompt="After John and Mary went to the store, John gave a bottle of milk to"),
        is_listed=False,
    ),
    "milk": Example(
        "Patching: where a name travels",
        "Change the second “Mary” to “John”, and the answer flips. The map shows where that difference is "
        "kept: at the name until layer 8, and at the last word from layer 9.",
        MILK,
        f"/t/{{id}}/?view=patching&versus={MARY}&corrupted={{beside}}",
        beside="milk corrupted",
    ),
    "restaurant": Example(
        "The review, unsteered", "What GPT-2 writes when left alone.", RESTAURANT, is_listed=False
    ),
    "steering": Example(
        "Steering: a review turns sour",
        "The prompt is the same, but the model’s inner state is pushed toward “terrible”. "
        "The food was “amazing”, and is now “terrible”.",
        replace(RESTAURANT, edits=(SOURED,)),
        COMPARED,
        beside="restaurant",
    ),
    "key": Example(
        "Neurons: the changed prompt",
        "There is now one key, so the model expects “is”.",
        replace(KEYS, prompt="The key on the cabinet"),
        is_listed=False,
    ),
    "keys": Example(
        "Neurons: what makes a verb plural?",
        "Change “keys” to “key”, and the model expects “is”. "
        "Copying back a single neuron is enough to put “are” ahead again.",
        KEYS,
        f"/t/{{id}}/?view=circuit&versus={IS}&corrupted={{beside}}",
        beside="key",
    ),
    "schema": Example(
        "JSON under a schema: the doubtful field",
        "The schema dictated all but the two values. "
        "Among the tokens that were allowed, “sad” had 85% and “soup” only 26%.",
        Params(
            "Review: The soup was cold and the waiter rude.\nThe review as JSON:\n",
            GPT2,
            temperature=0,
            # GPT-2 would go on with line breaks, which the schema allows.
            max_new_tokens=18,
            response_format={
                "type": "json_schema",
                "json_schema": {"name": "review", "schema": REVIEW_SCHEMA},
            },
        ),
        "/t/{id}/?view=fields",
    ),
    "outcomes": Example(
        "Would it say that again?",
        "The model’s first choice is “Sydney”, which is wrong. "
        "Of 32 more samples, only 6 say “Sydney”, and 4 say “Canberra”.",
        Params("The capital of Australia is the city of", GPT2, temperature=0, max_new_tokens=1),
        "/t/{id}/?view=outcomes&samples=32",
    ),
    "sources": Example(
        "Which line does each sentence rest on?",
        "The model reads an answer that was written for it. Two of its sentences rest on a line of the "
        "prompt. No line stands out for the market, which was made up.",
        Params(NOTICES, GPT2, TOLD),
        "/t/{id}/?view=sources",
    ),
    "chat": Example(
        "A conversation: right, but not sure",
        "The model recalls the city from two messages back. "
        "Yet “Madrid” is the least likely token of its reply, at 37%.",
        Params(model=CHAT_MODEL, messages=CONVERSATION, temperature=0, max_new_tokens=16),
        "/t/{id}/?token=65",
    ),
}
