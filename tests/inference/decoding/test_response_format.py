import json
import math

import jsonschema
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from inference import engine
from inference.answers import answer
from inference.derive import branch_request, more_tokens_request
from inference.derive.scoring import score_request
from inference.errors import InvalidInput
from inference.format.answer_fields import answer_fields
from inference.params import parse_params
from inference.questions.logits import LogitsQuestion
from inference.requests import Finished
from tests.support.reference import plain_logits, plain_model, processed_probs
from tests.support.schemas import MOOD, SCHEMAS, closed, format_of, legal_ids, token_bytes
from tests.support.tiny_models import pool_of, save_tiny_model
from tests.support.tracing import assert_near, ids_of, request_of, trace_of


@pytest.fixture(
    scope="module", params=[("gpt2", True), ("llama", False)], ids=["bytes-tuned", "pieces-stock"]
)
def model(request, tmp_path_factory):
    family, tuned = request.param
    folder = save_tiny_model(family, tmp_path_factory.mktemp(family), max_position_embeddings=1024)
    return pool_of(folder, tuned=tuned).get("mine")


def asked(model, schema, **fields):
    """A random model likes whitespace as much as anything, so it is discouraged."""
    blank = {index: -4 for index, piece in token_bytes(model.spec.files.folder).items() if piece.isspace()}
    return {"response_format": format_of(schema), "max_new_tokens": 300, "logit_bias": blank} | fields


def check_numbers(model, trace, schema):
    """Holds each step and each field against plain `transformers` under the independent mask."""
    folder, ids, start = model.spec.files.folder, ids_of(trace), len(trace.prompt_tokens)
    pieces = token_bytes(folder)
    logits, among_legal = plain_logits(plain_model(folder), ids), []
    for position, step in enumerate(trace.steps, start):
        row, choice = logits[position - 1], trace.candidates[position]
        legal = legal_ids(schema, pieces, model.spec.end_ids, ids[start:position])
        logprobs = row.log_softmax(-1)
        assert step.token_id in legal
        masked = torch.full_like(row, -math.inf).index_put((torch.tensor(legal),), row[legal])
        among_legal.append(masked.log_softmax(-1)[step.token_id])
        drawn_from = processed_probs(masked, ids[:position], trace.info.params, ids[start:position])
        pairs = [
            ([step.logprob], logprobs[[step.token_id]]),
            ([math.log(step.allowed)], logprobs[legal].logsumexp(-1, keepdim=True)),
            (choice.legal.probs, masked.softmax(-1)[choice.legal.token_ids]),
            (choice.sampler_probs, drawn_from[choice.model.token_ids]),
            (choice.processed.probs, drawn_from[choice.processed.token_ids]),
        ]
        assert_near([one for found, _ in pairs for one in found], torch.cat([one for _, one in pairs]), 5e-4)
        assert [cut == "schema" for cut in choice.cut_by] == [i not in legal for i in choice.model.token_ids]
        assert step.wanted == (None if int(row.argmax()) in legal else choice.model.tokens[0])
    for field in answer_fields(trace):
        assert field.text in "".join(step.text for step in trace.steps[field.start : field.end])
        assert_near(field.logprob, sum(among_legal[field.start : field.end]), 1e-3)


def scalars(value):
    if isinstance(value, dict | list):
        return [
            one for item in (value.values() if isinstance(value, dict) else value) for one in scalars(item)
        ]
    return [value]


@settings(max_examples=5, derandomize=True, deadline=None, database=None)
@given(schema=SCHEMAS, other=SCHEMAS, seed=st.integers(0, 1000), share=st.floats(0, 0.9))
def test_answers_fit_their_schema_with_exact_numbers_alone_in_a_batch_and_after_a_branch(
    model, schema, other, seed, share
):
    fields = asked(model, schema, seed=seed)
    alone = trace_of(model, **fields)
    beside = asked(model, other, seed=seed, temperature=1.3, min_p=0.1, repetition_penalty=1.2)
    events = engine.run(model, [request_of(**beside), request_of(), request_of(**fields)])
    batch = {event.index: event.trace for event in events if isinstance(event, Finished)}
    step = int(share * len(alone.steps))
    fork = alone.candidates[len(alone.prompt_tokens) + step].legal.token_ids[-1]
    branch = engine.make_trace(model, branch_request(alone, step, [fork], {}))

    assert ids_of(batch[2]) == ids_of(alone)
    assert {(one.allowed, one.dictated, one.wanted) for one in batch[1].tokens} == {(None, False, None)}
    for trace, own in [(alone, schema), (batch[0], other), (batch[2], schema), (branch, schema)]:
        assert trace.info.finish_reason == "eos"
        jsonschema.validate(json.loads(trace.info.text), own)
        assert [field.value for field in answer_fields(trace)] == scalars(json.loads(trace.info.text))
        check_numbers(model, trace, own)


def test_smollm2_wants_a_mood_that_the_schema_rules_out(load):
    model = load("smollm2-135m-instruct")
    prompt = 'Review: "The soup was cold and the waiter rude." Give its mood as JSON.'

    trace = trace_of(model, prompt=prompt, response_format=format_of(MOOD), temperature=0, max_new_tokens=30)

    jsonschema.validate(json.loads(trace.info.text), MOOD)
    (chosen,) = (step for step in trace.steps if not step.dictated)
    assert chosen.wanted is not None and chosen.allowed < 0.5
    check_numbers(model, trace, MOOD)


@pytest.mark.parametrize(
    ("schema", "text", "chosen"),
    [
        (MOOD, ' {\n"mood": "cross" }', "c"),
        (closed({"n": {"type": "integer"}}), '{"n":12}', "12}"),
        (closed({"x": {"enum": ["a b", "ab"]}}), '{"x":"a b"}', " "),
        (closed({'"': {"type": "null"}, "y": {"type": "boolean"}}, ["y"]), '{"\\"":null,"y":true}', ",t"),
        ({"type": "object"}, '{"k":1}', '"k"1}'),
    ],
)
def test_only_text_with_no_alternative_is_dictated(model, schema, text, chosen):
    by_piece = {piece: index for index, piece in token_bytes(model.spec.files.folder).items()}
    ids = [by_piece[bytes([byte])] for byte in text.encode()]

    trace = trace_of(model, response_format=format_of(schema), continuation_token_ids=ids)

    assert "".join(step.text for step in trace.steps if not step.dictated) == chosen


@pytest.mark.parametrize("blank", [b" ", b"\n", b"\t", b"\r"])
def test_a_model_that_is_stuck_in_whitespace_gets_twenty_characters_at_a_time(model, blank):
    stuck = {index: 100 for index, piece in token_bytes(model.spec.files.folder).items() if piece == blank}

    trace = trace_of(model, **asked(model, closed({"a": {"type": "null"}}), logit_bias=stuck))

    assert trace.info.text == (blank.decode() * 20).join(["", "{", '"a"', ":", "null", "}", ""])
    assert trace.info.finish_reason == "eos"


def test_a_branch_with_an_illegal_token_goes_on_without_the_schema_and_says_so(model):
    trace = trace_of(model, **asked(model, MOOD))

    request = branch_request(trace, 2, model.spec.encoder.encode("!")[-1:], {"max_new_tokens": 6})
    branch = engine.make_trace(model, request)

    assert [step.allowed is not None for step in branch.steps] == [True, True] + [False] * 4
    assert "step 2 breaks the schema" in branch.info.warnings[-1]


def test_more_tokens_and_a_new_score_keep_the_schema(model):
    whole = trace_of(model, **asked(model, MOOD))
    short = trace_of(model, **asked(model, MOOD, max_new_tokens=4))

    for request in (more_tokens_request(short, 400), score_request(whole, {}, model.spec)):
        again = engine.make_trace(model, request)
        assert ids_of(again) == ids_of(whole)
        assert_near([step.allowed for step in again.steps], [step.allowed for step in whole.steps], 1e-4)


def test_the_sampler_view_gets_only_the_legal_tokens(model):
    trace = trace_of(model, **asked(model, MOOD))
    step = next(index for index, one in enumerate(trace.steps) if not one.dictated)
    earlier = [one.token_id for one in trace.steps[:step]]

    row = answer(LogitsQuestion.about(trace, step=step, with_ids=True), pool_of(model.spec.files.folder))

    assert sorted(row.token_ids) == legal_ids(MOOD, token_bytes(model.spec.files.folder), (), earlier)
    assert row.token_ids[row.chosen.place] == trace.steps[step].token_id
    assert_near(row.allowed, trace.steps[step].allowed, 1e-4)


def test_tools_cannot_be_called_under_a_schema(load):
    tools = [{"type": "function", "function": {"name": "weather"}}]

    with pytest.raises(InvalidInput, match="rule out every tool call"):
        trace_of(load("smollm2-135m-instruct"), tools=tools, response_format={"type": "json_object"})


@pytest.mark.parametrize(
    ("schema", "named"),
    [
        ({"type": "array", "uniqueItems": True}, "uses uniqueItems"),
        (closed({"a": {"not": {"type": "null"}}}), "uses not"),
        (closed({"a": {"type": "strin"}}), r"schema\.properties\.a\.type is not valid"),
        ({"$ref": "other.json"}, r"\$ref.*Nothing is fetched"),
        ({"$ref": "#/$defs/lost"}, r"its \$ref"),
        ({"$ref": "#"}, r"its \$ref"),
        ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, "oneOf.*Use anyOf"),
        ({"type": "string", "pattern": "(?=a)"}, "its pattern"),
        ({"type": "string", "format": "colour"}, "format: colour"),
        ({"type": "integer", "minimum": 5, "maximum": 1}, "minimum"),
        ({"x-guidance": {"lenient": True}, "not": {}}, "x-guidance"),
        ({"properties": {str(key): True for key in range(1000)}}, "properties.*limit is 1,000"),
        ({"enum": ["a" * 70_000]}, "at most 65,536 bytes"),
        (
            {"allOf": [{"type": "string", "pattern": f"a{key}"} for key in range(40)]},
            "1 s to compile.*pattern",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_schema_is_refused_by_its_keyword(schema, named):
    with pytest.raises(InvalidInput, match=named) as refusal:
        parse_params({"prompt": "a", "response_format": format_of(schema)})

    assert list(refusal.value.fields) == ["response_format"]


def test_plain_text_is_no_format_and_a_bare_schema_gets_advice():
    assert parse_params({"prompt": "a", "response_format": {"type": "text"}}).response_format is None
    with pytest.raises(InvalidInput, match="Wrap it"):
        parse_params({"prompt": "a", "response_format": MOOD})
