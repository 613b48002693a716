"""Influence and patching, against one whole forward pass with plain hooks for each span and each cell."""

import math
from itertools import product

import pytest
import torch
from msgspec.structs import replace

from inference.answers import answer
from inference.errors import InvalidInput
from inference.probes import sweep
from inference.questions import InfluenceQuestion, PatchingQuestion, SpanEffect
from inference.requests import Limits, SweepProgress
from tests.support.plain_edits import PlainEdit, edited_logits, measured, site_values
from tests.support.tracing import TINY, TINY_EXPERTS, assert_near, ids_of, trace_of

NATS = 2e-3
SITES = ("resid_pre", "attn_out", "mlp_out", "head")
ANNA = "My sister Anna lives in Madrid and I live in Oslo. Where does Anna live?"


def effects(influence):
    return [span.effect for span in influence.spans]


def exact_effects(model, ids, question, edits_without=lambda start, end: ()):
    folder, targets = model.spec.files.folder, ids[question.token : question.end]
    before, versus = ids[: question.token], question.versus_token_id
    total = measured(folder, before, targets, versus, edits_without(0, 0))
    return total, [
        total - measured(folder, before[:start] + before[end:], targets, versus, edits_without(start, end))
        for start, end in question.spans
    ]


def supports(influence):
    return [span.support for span in influence.spans]


def exact_supports(model, ids, question, edits_without=lambda start, end: ()):
    folder, found = model.spec.files.folder, []
    logprobs = edited_logits(folder, ids[: question.token], edits_without(0, 0)).log_softmax(-1)
    effects = exact_effects(model, ids, question, edits_without)[1]
    for (start, end), effect in zip(question.spans, effects, strict=True):
        if start:
            p = math.exp(logprobs[range(start - 1, end - 1), ids[start:end]].sum())
        else:
            p = math.exp(measured(folder, [model.spec.encoder.bos_id], ids[:end]))
        found.append(-math.log(p + (1 - p) * math.exp(-effect)))
    return found


def exact_cell(model, a, b, question, layer, column, edits=()):
    folder, site, length = model.spec.files.folder, question.site, question.token
    clean = site_values(folder, ids_of(a)[:length], site, layer, edits)
    if site == "head":
        head = clean.chunk(model.architecture.num_heads, dim=1)[column]
        patch = PlainEdit(site, layer, column, positions=range(length), value=head)
    else:
        patch = PlainEdit(site, layer, positions=[column], value=clean[column])
    return measured(
        folder, ids_of(b)[:length], [ids_of(a)[length]], question.versus_token_id, [*edits, patch]
    )


def scored(model, ids, prompt_length, **fields):
    return trace_of(
        model,
        prompt=None,
        prompt_token_ids=ids[:prompt_length],
        continuation_token_ids=ids[prompt_length:],
        **fields,
    )


@pytest.mark.parametrize("alias", [*TINY, *TINY_EXPERTS, "tiny-lfm2", "tiny-gemma4_text", "tiny-mamba"])
def test_each_spans_effect_is_that_of_deleting_its_ids(load, pool_for, alias, tuned):
    model = load(alias, tuned)
    trace = trace_of(model, continuation=" had a nap")
    token = len(trace.prompt_tokens) + 1
    for query in ({"by": "word", "end": token + 2}, {"by": "token", "versus_token_id": 11}):
        question = InfluenceQuestion.about(trace, token=token, **query)
        found = answer(question, pool_for(alias, tuned))
        total, exact = exact_effects(model, ids_of(trace), question)
        assert len(exact) >= 10
        assert_near([found.total, *effects(found)], [total, *exact], NATS)


@pytest.mark.parametrize("alias", ["tiny-gpt2", "tiny-llama", "tiny-mamba"])
def test_support_is_the_effect_discounted_by_the_spans_own_probability(load, pool_for, alias):
    model, ids = load(alias), list(range(200, 280))
    sequence = InfluenceQuestion.about(scored(model, ids[:9], 8), step=0).sequence
    question = InfluenceQuestion(replace(sequence, ids=ids), 78, 80, [(0, 2), (2, 3), (60, 70), (77, 78)])
    assert_near(supports(answer(question, pool_for(alias))), exact_supports(model, ids, question), NATS)
    assert supports(answer(replace(question, end=79, versus_token_id=11), pool_for(alias))) == [None] * 4


def test_support_names_the_subject_where_the_effect_names_a_function_word(load, pool):
    model = load("gpt2")
    trace = trace_of(model, prompt="Michael Jordan plays the sport of", continuation=" basketball")
    question = InfluenceQuestion.about(trace, step=0)
    found = answer(question, pool)
    assert_near(supports(found), exact_supports(model, ids_of(trace), question), NATS)
    assert max(found.spans, key=lambda span: span.effect).text == " of"
    assert " Jordan" in [span.text for span in sorted(found.spans, key=lambda span: -span.support)[:3]]


@pytest.mark.parametrize(
    ("effect", "logprob", "support"),
    [
        (math.log(9), math.log(0.25), math.log(3)),
        (-math.log(9), math.log(0.25), -math.log(7)),
        (5.0, 0.0, 0.0),
        (900.0, -2000.0, 900.0),
        (-900.0, -2000.0, -900.0),
        (5.0, None, None),
        (None, -1.0, None),
    ],
)
def test_support_worked_by_hand(effect, logprob, support):
    assert SpanEffect(0, 1, "a", effect).supported(logprob).support == pytest.approx(support)


def test_madrid_is_what_makes_smollm2_say_madrid(load, pool):
    model = load("smollm2-135m-instruct")
    trace = trace_of(model, prompt=ANNA, continuation="Anna lives in Madrid")
    asked, token = trace.info.turns[-1], len(trace.tokens) - 1
    question = InfluenceQuestion.about(trace, token=token, within=[asked.start, asked.end])
    found = answer(question, pool)
    assert "".join(span.text for span in found.spans) == ANNA
    assert max(found.spans, key=lambda span: span.effect).text == " Madrid"
    assert_near(effects(found), exact_effects(model, ids_of(trace), question)[1], NATS)


def test_a_span_that_leaves_nothing_has_no_effect_unless_a_start_token_stays(load, pool):
    plain, opened = (trace_of(load("gpt2"), prompt="Hello", add_bos=add_bos) for add_bos in (False, True))
    assert effects(answer(InfluenceQuestion.about(plain, step=0), pool)) == [None]
    question = InfluenceQuestion.about(opened, step=0)
    assert question.spans == [(1, 2)]
    assert_near(
        effects(answer(question, pool)), exact_effects(load("gpt2"), ids_of(opened), question)[1], NATS
    )


def test_an_edit_follows_its_tokens_when_a_span_is_deleted(load, pool_for):
    model, ids, source = load("tiny-llama"), list(range(200, 210)), list(range(90, 97))
    patch = {"op": "patch", "site": "mlp_out", "layer": 1, "positions": [2, 5], "text": source}
    trace = scored(model, ids, 9, edits=[patch], ablate=[{"layer": 0, "head": 1, "from_position": 4}])
    values = site_values(model.spec.files.folder, source, "mlp_out", 1)

    def following(start, end):
        left = [position for position in range(9) if not start <= position < end]
        patched = [position for position in (2, 5) if position in left]
        return [
            PlainEdit("head", 0, 1, positions=[left.index(p) for p in left if p >= 4]),
            PlainEdit("mlp_out", 1, positions=[left.index(p) for p in patched], value=values[patched]),
        ]

    question = InfluenceQuestion(
        InfluenceQuestion.about(trace, step=0).sequence, 9, 10, [(0, 1), (2, 3), (3, 6), (7, 9)]
    )
    found = answer(question, pool_for("tiny-llama"))
    assert_near(effects(found), exact_effects(model, ids, question, following)[1], NATS)
    assert_near(supports(found), exact_supports(model, ids, question, following), NATS)


@pytest.mark.parametrize("alias", TINY + TINY_EXPERTS)
def test_every_cell_is_a_whole_pass_with_that_one_patch(load, pool_for, alias, tuned):
    model = load(alias, tuned)
    a, b = (scored(model, [5, 40, word, 99, 41, 7], 5) for word in (70, 200))
    for site, versus in zip(SITES, (None, 11, None, 11), strict=True):
        question = PatchingQuestion.about(a, b, step=0, site=site, versus_token_id=versus)
        found = answer(question, pool_for(alias, tuned))
        columns = range(4 if site == "head" else 5)
        exact = [[exact_cell(model, a, b, question, layer, i) for i in columns] for layer in range(3)]
        ends = [measured(model.spec.files.folder, ids_of(trace)[:5], [7], versus) for trace in (a, b)]
        assert_near(found.values, exact, NATS)
        assert_near([found.clean, found.corrupted], ends, NATS)
        assert site == "head" or {value for row in found.values for value in row[:2]} == {found.corrupted}


@pytest.mark.parametrize("alias", ["gpt2", "smollm2-135m-instruct"])
@pytest.mark.parametrize("site", SITES)
def test_a_real_models_strongest_cells_agree(load, pool, alias, site):
    model = load(alias)
    fields = {"continuation": " John", "use_chat_template": False}
    a, b = (
        trace_of(model, prompt=f"John and Mary came. {name} waved to", **fields) for name in ("Mary", "John")
    )
    question = PatchingQuestion.about(a, b, step=0, site=site)
    found = answer(question, pool)
    values = torch.tensor(found.values)
    for cell in (values - found.corrupted).abs().flatten().topk(2).indices.tolist():
        layer, column = divmod(cell, values.shape[1])
        assert_near(values[layer, column], exact_cell(model, a, b, question, layer, column), NATS)


def test_patching_respects_the_traces_own_edits(load, pool_for):
    model, folder = load("tiny-gpt2"), load("tiny-gpt2").spec.files.folder
    steer = {"op": "add", "site": "resid_pre", "layer": 1, "plus": [[3, 4]], "minus": [[9]], "strength": 2}
    a, b = (scored(model, [5, 40, word, 99, 7], 4, edits=[steer]) for word in (70, 200))
    vector = 2 * (
        site_values(folder, [3, 4], "resid_pre", 1)[-1] - site_values(folder, [9], "resid_pre", 1)[-1]
    )
    own = [PlainEdit("resid_pre", 1, op="add", value=vector)]
    question = PatchingQuestion.about(a, b, step=0)
    exact = [exact_cell(model, a, b, question, *cell, own) for cell in product(range(3), range(4))]
    assert_near(torch.tensor(answer(question, pool_for("tiny-gpt2")).values).flatten(), exact, NATS)


def test_a_hybrid_has_no_head_cells_in_its_other_layers(load, pool_for):
    a, b = (scored(load("tiny-lfm2"), [5, 40, word, 99, 7], 4) for word in (70, 200))
    heads, stream = (
        answer(PatchingQuestion.about(a, b, step=0, site=s), pool_for("tiny-lfm2"))
        for s in ("head", "resid_pre")
    )
    assert [len(row) for row in heads.values] == [0, 4, 0]
    assert stream.values[0][2] == pytest.approx(stream.clean, abs=NATS)


def test_a_paused_sweep_goes_on_where_it_stopped(load, pool_for, monkeypatch):
    monkeypatch.setattr(sweep, "BATCH_TOKENS", 12)
    pool, shares = pool_for("tiny-gpt2"), []
    question = InfluenceQuestion.about(trace_of(load("tiny-gpt2")), step=2)

    def pause(share):
        shares.append(share)
        raise TimeoutError

    progress, found = SweepProgress(on_batch=pause), None
    while found is None:
        try:
            found = answer(question, pool, progress=progress)
        except TimeoutError:
            assert len(progress.measured) >= len(shares)
    assert len(shares) > 3 and shares == sorted(set(shares)) and 0 < shares[0] < shares[-1] < 1
    assert found == answer(question, pool)


def test_prompts_of_different_length_are_refused_where_they_fall_out_of_step(load):
    a, b = (
        trace_of(load("gpt2"), prompt=f"Then {name} went to", max_new_tokens=1)
        for name in ("John", "Zbigniew")
    )
    with pytest.raises(
        InvalidInput, match=r"have 4 and 7 tokens.* position 1, where a has ' John' and b has ' Z' 'b'"
    ):
        PatchingQuestion.about(a, b, step=0)


def test_a_sweep_past_the_limit_is_refused_with_what_to_narrow(load):
    model = load("tiny-gpt2")
    a, b = (scored(model, [word, 40, 70, 99, 7], 4) for word in (70, 200))
    with pytest.raises(InvalidInput, match=r"read 30 tokens, and the limit is 29. Patch heads") as refusal:
        PatchingQuestion.about(a, b, step=0).check(model.spec.shape, Limits(max_sweep_tokens=29))
    assert refusal.value.code == "sweep_too_large"
    with pytest.raises(InvalidInput, match="Choose a larger unit"):
        InfluenceQuestion.about(trace_of(model), step=0).check(model.spec.shape, Limits(max_sweep_tokens=9))
