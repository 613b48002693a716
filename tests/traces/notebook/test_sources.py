"""`trace(model=...)` with an adapter, on disk or in memory, and with a server's address."""

import pytest
from transformers import AutoTokenizer

from inference.errors import InvalidInput, ModelUnavailable
from tests.support.reference import plain_logits
from tests.support.sources import change_json, float_model, save_adapter, trained
from tests.support.stand_in import StandIn
from tests.support.tiny_models import save_tiny_model
from tests.support.tracing import assert_logprobs, ids_of
from traces.notebook import trace

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")

SHORT = {"prompt": "the cat sat on the", "max_new_tokens": 2, "seed": 1}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return save_tiny_model("llama", tmp_path_factory.mktemp("base"))


@pytest.fixture(scope="module")
def tokenizer(base):
    return AutoTokenizer.from_pretrained(base)


def assert_made_by(network, made):
    assert_logprobs(made, plain_logits(network, ids_of(made)))


@pytest.mark.parametrize("settings", [{}, {"use_dora": True, "modules_to_save": ["lm_head"]}])
def test_a_peft_model_is_traced_under_its_given_name_and_left_as_it_was(base, tokenizer, settings):
    model = trained(base, lora_dropout=0.5, **settings).train()
    before = {name: weight.tolist() for name, weight in model.state_dict().items()}

    made = trace(model=model, tokenizer=tokenizer, name="my-tune", **SHORT)

    assert all(module.training for module in model.modules())
    assert {name: weight.tolist() for name, weight in model.state_dict().items()} == before
    assert (made.info.model.alias, made.info.model.repository, made.info.unavailable) == (
        "my-tune",
        "my-tune",
        {},
    )
    assert_made_by(model.eval(), made)


def test_a_peft_model_with_its_adapter_switched_off_is_another_revision(base, tokenizer):
    model = trained(base, modules_to_save=["lm_head"])
    tuned = trace(model=model, tokenizer=tokenizer, **SHORT)
    with model.disable_adapter():
        plain = trace(model=model, tokenizer=tokenizer, **SHORT)

    assert_made_by(float_model(base), plain)
    assert plain.info.model.revision != tuned.info.model.revision


def test_an_adapter_that_is_saved_again_is_loaded_again(base, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for alpha in (4, 9):
        model = save_adapter(base, "saved-twice", lora_alpha=alpha)
        assert_made_by(model, trace(model="saved-twice", **SHORT))


def test_an_adapter_whose_base_has_moved_takes_the_one_that_is_given(base, tmp_path):
    model = save_adapter(base, tmp_path)
    change_json(tmp_path / "adapter_config.json", base_model_name_or_path="/content/base")

    with pytest.raises(ModelUnavailable, match="Give the base"):
        trace(model=tmp_path, **SHORT)
    assert_made_by(model, trace(model=tmp_path, base=base, **SHORT))


@pytest.mark.parametrize(("name", "message"), [("my tune", "up to 64 letters"), ("gpt2", "a built-in model")])
def test_a_name_that_would_mislead_or_break_a_link_is_refused(base, name, message):
    with pytest.raises(InvalidInput, match=message):
        trace(model=base, name=name, **SHORT)


def test_a_servers_address_is_a_model_and_one_of_several_is_picked_by_name():
    with StandIn() as server:
        with pytest.raises(InvalidInput, match="has these models: big, gpt2, org-chat-8b"):
            trace("Hi", model=server.url)
        made = trace("Hi", model=f"{server.url}#gpt2")

    assert (made.info.model.alias, server.bodies[-1]["model"]) == ("gpt2-served", "gpt2")
    assert "".join(token.text for token in made.steps) == server.reply
