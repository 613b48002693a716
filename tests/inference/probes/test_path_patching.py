"""Path patching, against two whole passes with plain hooks for each cell."""

from itertools import product

import pytest
import torch

from inference.answers import answer
from inference.errors import InvalidInput
from inference.network.interruption import interrupted
from inference.probes import sweep
from inference.questions import PatchingQuestion
from inference.requests import Limits
from tests.support.plain_edits import PlainEdit, site_values
from tests.support.plain_paths import path_values
from tests.support.reference import plain_logits, plain_model
from tests.support.tracing import TINY, TINY_EXPERTS, assert_near, trace_of

NATS = 2e-3
# Longer than the tiny models' sliding window.
A, B = ([5, 40, word, 99, 41, 63, 18, 120] for word in (70, 200))
TOKEN, RIVAL = 7, 11
# Heads 0 and 1 share their keys and values, as do 2 and 3. So one group is whole here, and one is split.
RECEIVERS = [(1, 1), (2, 0), (2, 1), (2, 2)]
TO = "2.2,1.1,2.0,2.1"
EVERY_HEAD = list(product(range(3), range(4)))
JOHN = 1757


def pair(model, prompts=(A, B), **fields):
    return [
        trace_of(model, prompt=None, prompt_token_ids=ids, continuation_token_ids=[TOKEN], **fields)
        for ids in prompts
    ]


def paths(a, b, to, name=None, versus=RIVAL):
    return PatchingQuestion.about(a, b, step=0, site="head", to=to, input=name, versus_token_id=versus)


def flat(found):
    return [value for row in found.values for value in row]


@pytest.mark.parametrize("alias", TINY + TINY_EXPERTS)
def test_every_path_is_two_whole_passes_with_plain_hooks(load, pool_for, alias):
    model = load(alias)
    a, b = pair(model)
    for name, versus in ((None, None), ("q", RIVAL), ("k", None), ("v", RIVAL)):
        found = answer(paths(a, b, TO if name else "logits", name, versus), pool_for(alias))
        receivers = RECEIVERS if name else ()
        exact = path_values(model.spec.files.folder, A, B, TOKEN, versus, EVERY_HEAD, receivers, name)
        # Some of these paths are faint, so the bound is a tenth of the usual one.
        assert_near(flat(found), exact, NATS / 10)
        assert max(abs(value - found.corrupted) for value in exact) > NATS / 2


def test_gpt2_has_the_papers_circuit(load, pool):
    prompt = "When John and Mary went to the shops, {} gave the bag to"
    a, b = (
        trace_of(load("gpt2"), prompt=prompt.format(name), continuation=" Mary", add_bos=True)
        for name in ("John", "Mary")
    )

    def largest(to, name, count):
        found = answer(paths(a, b, to, name, JOHN), pool)
        assert_near([found.clean, found.corrupted], [3.3367, -3.2017], NATS)
        cells = (torch.tensor(flat(found)) - found.corrupted).abs().topk(count).indices.tolist()
        return {f"{cell // 12}.{cell % 12}": flat(found)[cell] for cell in cells}

    movers = {"9.9": 1.3826, "10.7": -6.1567, "9.6": -1.8103}
    assert largest("logits", None, 3) == pytest.approx(movers, abs=NATS)
    inhibitors = largest("9.6,9.9,10.0", "q", 4)
    assert set(inhibitors) == {"8.6", "8.10", "7.9", "7.3"}
    assert_near([inhibitors["8.6"], inhibitors["8.10"]], [-2.9139, -2.9890], NATS)
    assert largest("7.3,7.9,8.6,8.10", "v", 2) == pytest.approx({"5.5": -2.4892, "3.0": -2.8321}, abs=NATS)


def test_a_path_respects_the_traces_own_edits(load, pool_for):
    model = load("tiny-llama")
    folder = model.spec.files.folder
    steer = {"op": "add", "site": "resid_pre", "layer": 1, "plus": [[3, 4]], "minus": [[9]], "strength": 2}
    plus, minus = (site_values(folder, ids, "resid_pre", 1)[-1] for ids in ([3, 4], [9]))
    own = [PlainEdit("resid_pre", 1, op="add", value=2 * (plus - minus)), PlainEdit("head", 2, 0)]
    a, b = pair(model, edits=[steer], ablate=[{"layer": 2, "head": 0}])
    found = answer(paths(a, b, TO, "v"), pool_for("tiny-llama"))
    assert_near(flat(found), path_values(folder, A, B, TOKEN, RIVAL, EVERY_HEAD, RECEIVERS, "v", own), NATS)


def test_other_work_may_run_inside_any_pass_of_any_batch(load, pool_for, monkeypatch):
    model, pool = load("tiny-llama"), pool_for("tiny-llama")
    question = paths(*pair(model), TO, "k")
    alone, expected = answer(question, pool), plain_logits(plain_model(model.spec.files.folder), A)

    def other_work():
        with interrupted():
            assert_near(model.network(torch.tensor([A])).logits[0], expected, NATS)

    monkeypatch.setattr(sweep, "BATCH_TOKENS", 18)
    assert_near(answer(question, pool, checkpoint=other_work).values, alone.values, 1e-5)


def test_in_a_hybrid_the_other_mixers_run_as_mlps_do(load, pool_for):
    a, b = pair(load("tiny-lfm2"))
    pool = pool_for("tiny-lfm2")
    # Its one layer of heads has no later head to freeze, so every route is a path to the logits.
    whole = answer(PatchingQuestion.about(a, b, step=0, site="head", versus_token_id=RIVAL), pool)
    found = answer(paths(a, b, "logits"), pool)
    assert [len(row) for row in found.values] == [0, 4, 0]
    assert_near(flat(found), flat(whole), 1e-5)
    for to, reason in (("2.0", "Layer 2 is a convolution layer"), ("1.0", "No head comes before head 1.0")):
        with pytest.raises(InvalidInput, match=reason):
            answer(paths(a, b, to, "q"), pool)


def test_two_equal_prompts_have_no_path(load, pool_for):
    found = answer(paths(*pair(load("tiny-gpt2"), (A, A)), TO, "q"), pool_for("tiny-gpt2"))
    assert set(flat(found)) == {found.corrupted} == {found.clean}


@pytest.mark.parametrize(
    ("query", "field", "reason"),
    [
        ({"to": "0.1,2.0", "input": "q"}, "to", "No head comes before head 0.1"),
        ({"to": "3.0", "input": "q"}, "to", "no head 3.0: this model has layers 0 to 2, and heads 0 to 3"),
        ({"to": "1.4", "input": "q"}, "to", "no head 1.4"),
        ({"to": "1", "input": "q"}, "to", "such as '9.6,9.9,10.0'; found '1'"),
        ({"to": "logits,1.1", "input": "q"}, "to", "must be 'logits', or heads"),
        ({"to": 1.1, "input": "q"}, "to", "must be 'logits', or heads"),
        ({"to": "1.1"}, "input", "input is required with receiving heads"),
        ({"to": "1.1", "input": "o"}, "input", "one of q, k, v"),
        ({"to": "logits", "input": "q"}, "input", "only with receiving heads"),
        ({"input": "q"}, "input", "only with receiving heads"),
        ({"to": "logits", "site": "mlp_out"}, "site", "to needs site=head; found mlp_out"),
        (
            {"to": "2.1", "input": "q"},
            "site",
            "read 96 tokens, and the limit is 95. Choose earlier receivers",
        ),
    ],
)
def test_bad_input_is_refused_with_its_cause(load, query, field, reason):
    model = load("tiny-gpt2")
    with pytest.raises(InvalidInput, match=reason) as refusal:
        question = PatchingQuestion.about(*pair(model), **{"step": 0, "site": "head"} | query)
        question.check(model.spec.shape, Limits(max_sweep_tokens=95))
    assert list(refusal.value.fields) == [field]


def test_receivers_in_any_order_are_one_question(load):
    a, b = pair(load("tiny-gpt2"))
    assert paths(a, b, "2.1, 1.3,2.01", "q") == paths(a, b, "1.3,2.1", "q")
