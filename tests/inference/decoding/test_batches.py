"""Sequences decoded together, stopped, branched and scored."""

import json

import pytest

from inference import engine
from inference.catalog import Catalog, CatalogEntry
from inference.derive import branch_request, rerun_request
from inference.derive.scoring import score_request
from inference.errors import InvalidInput
from inference.format.export import to_document
from inference.format.readers import read_file
from inference.loading import ModelPool
from inference.requests import Decoded, Finished, Started, Stepped
from tests.support.tiny_models import save_tiny_model
from tests.support.tracing import TINY, assert_near, ids_of, request_of, trace_of

MIXED = [
    {"prompt": "the", "max_new_tokens": 9},
    {"prompt": "the cat sat on the mat and the dog sat", "max_new_tokens": 2},
    {"prompt": "a dog had", "max_new_tokens": 7, "ablate": [{"layer": 1, "head": 2, "from_position": 5}]},
    {"prompt": "the log", "continuation": " had a nap"},
    {"prompt": "the cat", "max_new_tokens": 8, "seed": 1},
    {"prompt": "the cat", "max_new_tokens": 8, "seed": 2},
]


def assert_same_numbers(found, expected):
    assert [token.token_id for token in found] == [token.token_id for token in expected]
    for name in ("logprob", "entropy"):
        assert_near([getattr(t, name) or 0 for t in found], [getattr(t, name) or 0 for t in expected], 3e-4)


def finished(events):
    return {event.index: event.trace for event in events if isinstance(event, Finished)}


@pytest.mark.parametrize("alias", ["gpt2", "smollm2-135m-instruct", *TINY])
def test_each_trace_of_a_batch_has_the_numbers_it_would_have_alone(load, alias):
    model, requests = load(alias), [request_of(use_chat_template=False, **fields) for fields in MIXED]
    together = finished(engine.run(model, requests))
    for index, request in enumerate(requests):
        assert_same_numbers(together[index].tokens, engine.make_trace(model, request).tokens)


def test_a_batch_too_large_for_the_cache_is_decoded_in_groups(load, monkeypatch):
    model, requests = load("tiny-qwen2"), [request_of(**fields) for fields in MIXED]
    whole = finished(engine.run(model, requests))
    monkeypatch.setattr(engine, "CACHE_BYTES", 20_000)
    events = list(engine.run(model, requests))
    kinds = [type(event) for event in events]
    assert Started in kinds[kinds.index(Decoded) :]
    for index, trace in finished(events).items():
        assert_same_numbers(trace.tokens, whole[index].tokens)


def test_stopping_one_keeps_its_steps_and_leaves_the_others_alone(load, tuned):
    model, requests = load("tiny-mistral", tuned), [request_of(**fields) for fields in MIXED]
    alone, events = finished(engine.run(model, requests)), []

    def is_stopped(index):
        return index == 0 and sum(isinstance(e, Stepped) and e.index == 0 for e in events) == 3

    for event in engine.run(model, requests, is_stopped=is_stopped):
        events.append(event)
    (stopped,) = (event for event in events if isinstance(event, Decoded) and event.stopped)
    assert_same_numbers(stopped.trace.steps, alone[0].steps[:3])
    assert stopped.trace.info.finish_reason is None
    assert sorted(finished(events)) == [1, 2, 3, 4, 5]
    for index, trace in finished(events).items():
        assert_same_numbers(trace.tokens, alone[index].tokens)


def test_the_text_comes_step_by_step_and_before_the_probes(load):
    events = list(engine.run(load("tiny-gpt2"), [request_of(max_new_tokens=3, probes=["logit_lens"])]))
    assert [type(event) for event in events] == [Started, Stepped, Stepped, Stepped, Decoded, Finished]
    assert [event.token for event in events[1:4]] == events[4].trace.steps
    assert events[4].trace.lens is None
    assert events[5].trace.lens is not None


def test_a_trace_stopped_during_its_probes_keeps_its_text(load):
    events = []
    request = request_of(probes=["attention"])
    for event in engine.run(load("tiny-gpt2"), [request], is_stopped=lambda _: Decoded in map(type, events)):
        events.append(event)
    assert isinstance(events[-1], Decoded)
    assert (events[-1].stopped, len(events[-1].trace.steps)) == (True, 6)


@pytest.mark.parametrize("calls", [1, 25, 45])
def test_an_interrupted_ablation_does_not_reach_the_next_trace(load, tuned, calls):
    model = load("tiny-gpt2", tuned)
    before, remaining = trace_of(model, probes=["activations"]), iter(range(calls))

    def check_cancelled():
        if next(remaining, None) is None:
            raise TimeoutError

    request = request_of(ablate=[{"layer": 0, "mlp": True}], probes=["activations"], max_new_tokens=12)
    with pytest.raises(TimeoutError):
        list(engine.run(model, [request], checkpoint=check_cancelled))
    after = trace_of(model, probes=["activations"])
    assert (after.steps, after.activations) == (before.steps, before.activations)


def test_any_of_several_end_tokens_stops_the_text(load, tmp_path):
    free = ids_of(trace_of(load("tiny-qwen3"), temperature=0))[-6:]
    folder = save_tiny_model("qwen3", tmp_path)
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [2, free[2]]}))
    model = ModelPool(Catalog.load().with_entry(CatalogEntry("m", "m", path=folder))).get("m")
    trace = trace_of(model, temperature=0)
    assert [token.token_id for token in trace.steps] == free[: free.index(free[2]) + 1]
    assert trace.info.finish_reason == "eos"
    assert len(trace_of(model, continuation_token_ids=[5, 2, 6]).steps) == 3


def test_scoring_a_sampled_traces_ids_gives_its_own_numbers(load, tuned):
    model = load("gpt2", tuned)
    sampled = trace_of(model, max_new_tokens=10)
    scored = engine.make_trace(model, score_request(sampled, {}, model.spec))
    assert_same_numbers(scored.tokens, sampled.tokens)
    params = scored.info.params
    assert (params.temperature, params.top_p, params.sample_top_k, params.max_new_tokens) == (1, 1, 0, 10)


def test_a_text_with_no_prompt_is_scored_after_bos_or_its_first_token(load):
    with_bos = trace_of(load("gpt2"), prompt=None, continuation="Hello world!")
    assert -sum(token.logprob for token in with_bos.steps) / 3 == pytest.approx(5.33186, abs=1e-4)
    without = trace_of(load("gpt2"), prompt=None, continuation="Hello world!", add_bos=False)
    assert [[token.token for token in part] for part in (without.prompt_tokens, without.steps)] == [
        ["Hello"],
        [" world", "!"],
    ]


def test_another_tokenizer_scores_the_text_and_not_the_ids(load):
    source, other = trace_of(load("gpt2")), load("smollm2-135m-instruct")
    scored = engine.make_trace(other, score_request(source, {"probes": []}, other.spec))
    assert (scored.info.text, scored.info.prompt) == (source.info.text, source.info.prompt)
    assert ids_of(scored)[-6:] != ids_of(source)[-6:]


def test_a_branch_keeps_its_prefix_by_id_and_marks_what_was_forced(load):
    model = load("gpt2")
    # " th" and "e" would become " the" if the text were tokenized again.
    parent = trace_of(model, continuation_token_ids=[294, 68, 3797, 3332])
    branch = engine.make_trace(model, branch_request(parent, 2, [3290], {"max_new_tokens": 5}))
    assert_same_numbers(branch.tokens[:-3], parent.tokens[:-2])
    assert [token.forced for token in branch.steps] == [True, True, True, False, False]
    assert branch.steps[2].token == " dog"
    assert ids_of(engine.make_trace(model, rerun_request(branch, {}))) == ids_of(branch)


def test_branching_on_the_token_that_was_chosen_gives_the_same_text(load):
    model = load("gpt2")
    parent = trace_of(model, max_new_tokens=10)
    branch = engine.make_trace(model, branch_request(parent, 4, [parent.steps[4].token_id], {}))
    assert_same_numbers(branch.tokens, parent.tokens)
    assert [step for step, token in enumerate(branch.steps) if token.forced] == [4]


def test_a_forced_token_that_a_filter_cut_has_no_sampler_probability(load):
    model = load("gpt2")
    branch = engine.make_trace(
        model, branch_request(trace_of(model), 0, [188], {"sample_top_k": 3, "top_p": 1})
    )
    processed = branch.candidates[len(branch.prompt_tokens)].processed
    assert (processed.selected_prob, processed.selected_rank) == (0, 4)


@pytest.mark.parametrize(
    ("step", "token_id", "overrides", "message"),
    [
        (6, 1, {}, "step must be between 0 and 5; found 6"),
        (0, 336, {}, "token_id must be between 0 and 335; found 336"),
        (0, 1, {"prompt": "x"}, "'prompt' is not a known field"),
        (3, 1, {"max_new_tokens": 2}, "counts the 4 steps"),
    ],
)
def test_a_bad_branch_is_refused(load, step, token_id, overrides, message):
    model = load("tiny-gpt2")
    with pytest.raises(InvalidInput, match=message):
        engine.make_trace(model, branch_request(trace_of(model), step, [token_id], overrides))


def test_kept_steps_count_as_forced_once_the_sampler_that_drew_them_changes(load):
    parent = trace_of(load("tiny-gpt2"))
    assert branch_request(parent, 2, [5], {"max_new_tokens": 9}).prefix.forced == [2]
    assert branch_request(parent, 2, [5], {"temperature": 0}).prefix.forced == [0, 1, 2]


@pytest.mark.parametrize(("prompt_ids", "steps", "expected"), [(120, 2, 8), (2, 70, 126), (2, 10, 74)])
def test_a_branch_of_a_scored_text_samples_on_for_as_long_as_fits(load, prompt_ids, steps, expected):
    parent = trace_of(load("tiny-gpt2"), prompt="~" * prompt_ids, continuation="~" * steps)
    assert branch_request(parent, steps - 1, [5], {}).params.max_new_tokens == expected


def test_a_text_that_starts_with_half_a_character_can_be_branched_and_scored(load):
    model = load("gpt2")
    source = trace_of(model, prompt=None, continuation="😊 hi there", add_bos=False)
    assert ids_of(engine.make_trace(model, score_request(source, {}, model.spec))) == ids_of(source)
    assert branch_request(source, 1, [5], {}).prefix.prompt_ids == [47249]


def test_scoring_an_imported_export_keeps_its_start_token(load):
    model = load("gpt2")
    source = trace_of(model, add_bos=True, continuation=" was here")
    (imported,) = read_file(json.dumps(to_document(source)).encode()).traces
    scored = engine.make_trace(model, score_request(imported.trace, {"probes": []}, model.spec))
    assert_same_numbers(scored.tokens, source.tokens)


def test_scoring_without_the_template_leaves_none_of_it_behind(load):
    model = load("smollm2-135m-instruct")
    request = score_request(
        trace_of(model, prompt="Hi", max_new_tokens=1), {"use_chat_template": False}, model.spec
    )
    assert model.spec.encoder.encode_prompt(request.params) == model.spec.encoder.encode("Hi")
