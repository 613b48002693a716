"""A text that follows another is spelled exactly, whatever its tokenizer does to the start of a text."""

import functools
import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer, decoders, normalizers, pre_tokenizers, processors

from inference.catalog import Catalog, CatalogEntry
from inference.errors import InvalidInput
from inference.hub.spec import read_spec
from inference.params import Params
from inference.plan import plan
from inference.requests import Limits, Request
from tests.support.reference import Reference
from tests.support.tiny_models import BOS, COMMON, END_OF_TURN, EOS, VOCAB_SIZE, save_tiny_tokenizer
from tests.support.tracing import ids_of, trace_of

TURNS = (
    "{{ bos_token }}{% for message in messages %}{{ message['role'] }}\n{{ message['content'] }}END\n"
    "{% endfor %}model\n"
)
TEXTS = st.lists(
    st.sampled_from(["the", " cat", " ", ".", "\n", "é", "e\u0301", "😊", "<turn>", "12"]), min_size=1
).map("".join)


def tiny_spec(folder, change=None, *, sentencepiece=True, end_ids=EOS, **tokenizer_config):
    """A spec needs no weights. `change` edits the tokenizer before it is read."""
    config = COMMON | {"eos_token_id": end_ids, "max_position_embeddings": 2048}
    (folder / "config.json").write_text(json.dumps(config))
    save_tiny_tokenizer(folder, sentencepiece=sentencepiece, **tokenizer_config)
    if change:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        change(tokenizer)
        tokenizer.save(str(folder / "tokenizer.json"))
    return read_spec(CatalogEntry("m", "m", path=folder))


def as_mistral(tokenizer):
    tokenizer.normalizer = None
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)


def as_gemma(tokenizer):
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    )


def as_phi3(tokenizer):
    tokenizer.add_special_tokens([AddedToken("<turn>", rstrip=True, normalized=False)])


def with_prefix_space(tokenizer):
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)


@pytest.fixture(scope="module")
def spec_of(tmp_path_factory):
    changes = {"llama2": None, "mistral": as_mistral, "gemma": as_gemma, "phi3": as_phi3}

    @functools.cache
    def read(kind):
        if kind == "prefix-space":
            return tiny_spec(tmp_path_factory.mktemp(kind), with_prefix_space, sentencepiece=False)
        if kind in changes:
            return tiny_spec(tmp_path_factory.mktemp(kind), changes[kind])
        return read_spec(Catalog.load().get(kind))

    return read


def planned(spec, **fields):
    return plan(Request(Params(**fields)), spec, Limits())


@pytest.mark.parametrize("kind", ["llama2", "mistral", "gemma", "phi3", "prefix-space", "gpt2", "pythia-70m"])
@given(text=TEXTS, prompt=st.sampled_from(["the", None]))
@example(text=" cat", prompt=None)
@example(text=".<turn> cat<turn>.", prompt="the")
def test_the_ids_spell_exactly_the_given_text(spec_of, kind, text, prompt):
    spec = spec_of(kind)
    found = planned(spec, prompt=prompt, continuation=text)
    tokens = spec.encoder.vocabulary.tokens(found.prompt_ids + found.given_ids)
    assert "".join(token.text for token in tokens[len(found.prompt_ids) :]) == text
    assert spec.encoder.loss_warnings(found.params) == []


@pytest.mark.parametrize("text", [" cat", "."])
def test_a_sentencepiece_continuation_is_scored_as_the_whole_text_is(load, text):
    import transformers

    model = load("tiny-llama")
    folder = model.spec.files.folder
    whole = transformers.PreTrainedTokenizerFast.from_pretrained(folder)("the" + text).input_ids
    trace = trace_of(model, prompt="the", continuation=text)
    assert (ids_of(trace), trace.info.text) == (whole, text)
    (step,) = trace.steps
    exact = Reference(folder, whole).logits[-2].log_softmax(0)[whole[-1]]
    assert step.logprob == pytest.approx(float(exact), abs=1e-4)


def test_a_tokenizer_that_respells_a_text_is_warned_of(tmp_path):
    def lower(tokenizer):
        tokenizer.normalizer = normalizers.Lowercase()

    encoder = tiny_spec(tmp_path, lower, sentencepiece=False).encoder
    (warning,) = encoder.loss_warnings(Params(continuation="The cat"))
    assert "cannot spell the text exactly" in warning


@pytest.mark.parametrize("fields", [{"continuation": " cat"}, {}, {"prompt": None, "continuation": "the"}])
def test_an_end_token_that_the_tokenizer_appends_is_left_out(tmp_path, fields):
    def append_eos(tokenizer):
        named = [("<s>", BOS), ("</s>", EOS)]
        tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A </s>", special_tokens=named)

    ids = planned(tiny_spec(tmp_path, append_eos), **{"prompt": "the"} | fields).prompt_ids
    assert ids[0] == BOS
    assert EOS not in ids


@pytest.mark.parametrize(
    ("end", "end_ids", "is_chat"),
    [("<turn>", [EOS, END_OF_TURN], True), ("<end_of_turn>", EOS, True), ("<turn>", EOS, False)],
    ids=["lists its end of turn", "Gemma 2 9B does not list it", "a base model with its sibling's template"],
)
def test_a_model_that_ends_its_turns_with_another_token_gets_its_template(tmp_path, end, end_ids, is_chat):
    import transformers

    spec = tiny_spec(tmp_path, as_gemma, end_ids=end_ids, chat_template=TURNS.replace("END", end))
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(tmp_path)
    wrapped = tokenizer.apply_chat_template([{"role": "user", "content": "the"}], add_generation_prompt=True)
    found = planned(spec, prompt="the")
    assert found.params.use_chat_template is is_chat
    assert found.prompt_ids == (wrapped if is_chat else tokenizer("the"))["input_ids"]


def test_granite_is_a_chat_model():
    revision = "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2"
    assert read_spec(CatalogEntry("granite", "ibm-granite/granite-4.0-350m", revision)).encoder.is_chat


@pytest.mark.parametrize("field", ["prompt", "system_prompt", "continuation"])
def test_an_added_token_with_no_embedding_is_blamed_on_the_text_that_holds_it(tmp_path, field):
    def add_placeholders(tokenizer):
        tokenizer.add_tokens([f"<unused{n}>" for n in range(VOCAB_SIZE - tokenizer.get_vocab_size())])
        tokenizer.add_special_tokens(["<image>"])

    spec = tiny_spec(tmp_path, add_placeholders, chat_template=TURNS.replace("END", "</s>"))
    with pytest.raises(InvalidInput, match=f"{field} holds '<image>'.* id 336.* end at 335") as refusal:
        planned(spec, **{"prompt": "the", field: "the<image>"})
    assert list(refusal.value.fields) == [field]
