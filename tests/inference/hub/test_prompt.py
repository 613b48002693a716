"""The torch-free encoder and vocabulary, against `transformers`' tokenizers."""

import functools

import pytest
import transformers
from hypothesis import example, given
from hypothesis import strategies as st

from inference.catalog import Catalog, CatalogEntry
from inference.errors import InvalidInput
from inference.hub.spec import read_spec
from inference.hub.vocabulary import RunningText
from inference.params import Params, parse_params
from inference.plan import plan
from inference.requests import Limits, Request
from tests.support.tiny_models import BOS, TEMPLATE, save_tiny_model, save_tiny_tokenizer

ALIASES = ["gpt2", "smollm2-135m-instruct", "pythia-70m", "tiny-llama"]
FRAGMENTS = [
    "the",
    " cat",
    " ",
    "  ",
    "\n",
    "\r\n",
    "\t",
    "\0",
    "12",
    "345",
    "é",
    "😊",
    "東京",
    "हिन्दी",
    "'s",
    " .",
]
TEXTS = st.lists(
    st.sampled_from([*FRAGMENTS, "<|endoftext|>"])
    | st.text(st.characters(min_codepoint=32, max_codepoint=0xD7FF), max_size=4),
    min_size=1,
).map("".join)


@pytest.fixture(scope="module")
def pair(tiny_catalog):
    """An alias's spec, and the tokenizer that `transformers` makes of the same tokenizer.json.

    `AutoTokenizer` would rebuild SmolLM2's as GPT-2's, without the rule for digits that it was trained with.
    """

    @functools.cache
    def read(alias):
        spec = read_spec(tiny_catalog.get(alias))
        return spec, transformers.PreTrainedTokenizerFast.from_pretrained(spec.files.folder)

    return read


def spec_of(alias):
    return read_spec(Catalog.load().get(alias))


@pytest.mark.parametrize("alias", ALIASES)
@given(text=TEXTS)
@example(text="The capital of France is ")
@example(text="In  1984,   2 + 20 is\n\n 22")
def test_a_prompt_gets_the_ids_that_transformers_gives(pair, alias, text):
    spec, tokenizer = pair(alias)
    assert (
        spec.encoder.encode_prompt(Params(prompt=text, use_chat_template=False)) == tokenizer(text).input_ids
    )


@pytest.mark.parametrize("system", [None, "Be brief. {{ 1 + 1 }}"])
def test_a_chat_prompt_gets_the_ids_that_transformers_gives(pair, system):
    spec, tokenizer = pair("smollm2-135m-instruct")
    messages = [{"role": "system", "content": system}] * bool(system) + [{"role": "user", "content": " Hi\n"}]
    expected = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    assert spec.encoder.encode_prompt(Params(prompt=" Hi\n", system_prompt=system)) == expected


@pytest.mark.parametrize("alias", ALIASES)
@given(text=TEXTS)
def test_pieces_join_to_the_real_text(pair, alias, text):
    spec, tokenizer = pair(alias)
    ids = spec.encoder.encode(text)
    joined = "".join(token.text for token in spec.encoder.vocabulary.tokens(ids))
    assert joined == tokenizer.decode(ids, clean_up_tokenization_spaces=False)


@given(ids=st.lists(st.integers(0, 255) | st.sampled_from([47249, 232, 447, 50256, 262]), min_size=1))
def test_any_ids_give_the_text_that_transformers_decodes(pair, ids):
    spec, tokenizer = pair("gpt2")
    text = RunningText(spec.encoder.vocabulary)
    tokens = [text.append(token_id) for token_id in ids]
    assert text.plain == tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
    assert [token.token for token in tokens] == [tokenizer.decode([token_id]) for token_id in ids]
    for token, offset in zip(tokens, text.offsets, strict=True):
        assert token.special or token.bytes or text.plain.startswith(token.token, offset)


@pytest.mark.parametrize("alias", ALIASES)
@given(letter=st.characters(max_codepoint=0x7F) | st.sampled_from("é😊\U00040000"))
@example(letter="\x04")
def test_a_character_that_the_tokenizer_drops_is_named_in_a_warning(pair, alias, letter):
    spec, tokenizer = pair(alias)
    text = f"a{letter}b"
    warnings = spec.encoder.loss_warnings(Params(prompt=text))
    is_lost = tokenizer.decode(spec.encoder.encode(text), clean_up_tokenization_spaces=False) != text
    assert [f"U+{ord(letter):04X}" in warning for warning in warnings] == [True] * is_lost


def test_the_published_gpt2_tokens_come_out():
    encode = spec_of("gpt2").encoder.encode
    assert [encode(text) for text in ("😊", "\0", "a\nb", "a\r\nb")] == [
        [47249, 232],
        [188],
        [64, 198, 65],
        [64, 201, 198, 65],
    ]


def test_a_character_over_two_tokens_has_its_bytes_and_is_drawn_whole():
    tokens = spec_of("gpt2").encoder.vocabulary.tokens([47249, 232])
    assert [(token.text, token.bytes) for token in tokens] == [("", "f09f98"), ("😊", "8a")]


def test_a_sentencepiece_token_keeps_its_leading_space(pair):
    encoder = pair("tiny-llama")[0].encoder
    tokens = encoder.vocabulary.tokens(encoder.encode("the cat"))
    assert [(token.token, token.text) for token in tokens] == [(" the", "the"), (" cat", " cat")]


def test_an_id_past_the_tokenizer_gets_a_placeholder():
    assert spec_of("pythia-70m").encoder.vocabulary.piece(50300).token == "<id:50300>"


@pytest.mark.parametrize(
    ("fields", "count"),
    [
        ({}, 1),
        ({"add_bos": True}, 1),
        ({"add_bos": False}, 0),
        ({"use_chat_template": False}, 1),
        ({"use_chat_template": False, "add_bos": True, "prompt": "<s>the"}, 1),
        ({"use_chat_template": False, "add_bos": False}, 0),
    ],
)
def test_bos_comes_once_even_if_the_template_holds_it(tmp_path, fields, count):
    save_tiny_tokenizer(save_tiny_model("llama", tmp_path), sentencepiece=True, chat_template=TEMPLATE)
    ids = read_spec(CatalogEntry("m", "m", path=tmp_path)).encoder.encode_prompt(
        Params(**{"prompt": "the"} | fields)
    )
    assert ids.count(BOS) == ids[:1].count(BOS) == count


def test_models_that_share_a_tokenizer_share_its_fingerprint():
    gpt2, distilled, pythia = (
        spec_of(alias).encoder.fingerprint for alias in ("gpt2", "distilgpt2", "pythia-70m")
    )
    assert gpt2 == distilled != pythia


@pytest.mark.parametrize(
    ("fields", "field", "message"),
    [
        (
            {"prompt": " a" * 1000},
            "prompt",
            "has 1000 tokens and max_new_tokens is 64.* is 1024.* at most 24",
        ),
        ({"prompt": " a" * 8150, "model": "smollm2-135m-instruct"}, "prompt", "is 8192"),
        ({"continuation": " a" * 1024}, "continuation", "continuation has 1024"),
        ({"use_chat_template": True}, "use_chat_template", "has no chat template"),
        ({"system_prompt": "x"}, "system_prompt", "needs the chat template"),
        ({"layers": [12]}, "layers", "between 0 and 11; found 12"),
        ({"ablate": [{"layer": 0, "head": 12}]}, "ablate", "head must be between 0 and 11"),
        ({"continuation_token_ids": [50257]}, "continuation_token_ids", "between 0 and 50256"),
        ({"prompt": None, "continuation": "a", "add_bos": False}, "continuation", "at least two"),
    ],
)
def test_a_request_that_the_model_cannot_take_is_refused(fields, field, message):
    params = parse_params({"prompt": "a"} | fields)
    with pytest.raises(InvalidInput, match=message) as refusal:
        plan(Request(params), spec_of(params.model), Limits())
    assert list(refusal.value.fields) == [field]


def test_a_result_past_the_size_limit_says_what_to_lower():
    with pytest.raises(InvalidInput, match=r"limit is 1,000\. Lower max_new_tokens"):
        plan(Request(Params(prompt="a")), spec_of("gpt2"), Limits(max_numbers=1000))
