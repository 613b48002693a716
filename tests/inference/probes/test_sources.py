"""Sources, and a field's options, against one whole pass of plain `transformers` for each variation."""

import contextlib
import json

import pytest
import torch
from msgspec.structs import replace

from inference.answers import answer
from inference.errors import InvalidInput
from inference.format.answer_fields import answer_fields
from inference.params import parse_params
from inference.probes import sweep
from inference.questions import OptionsQuestion, SourcesQuestion
from inference.requests import SweepProgress
from tests.support import documents
from tests.support.plain_edits import PlainEdit, edited_logits
from tests.support.tracing import assert_near, ids_of, trace_of

NATS = 2e-3
SMOL = "smollm2-135m-instruct"
LINES = "the cat sat\n\n- on the mat\n- and the dog\nthe end"
REPLY = " The cat had a nap. The dog sat.\nIt ran"


def exact_logprobs(model, ids, deleted, edits=lambda kept: ()):
    """By the position in `ids`."""
    kept = [position for position in range(len(ids)) if not any(a <= position < b for a, b in deleted)]
    left = [ids[position] for position in kept]
    logprobs = edited_logits(model.spec.files.folder, left, edits(kept)).log_softmax(-1)
    return dict(zip(kept[1:], logprobs[range(len(left) - 1), left[1:]].tolist(), strict=True))


def assert_exact(model, trace, found, **options):
    ids, spans = ids_of(trace), [(span.start, span.end) for span in found.spans]
    whole, none = (exact_logprobs(model, ids, deleted, **options) for deleted in ([], spans))
    without = [exact_logprobs(model, ids, [span], **options) for span in spans]
    only = [exact_logprobs(model, ids, set(spans) - {span}, **options) for span in spans]
    for sentence in found.sentences:
        positions = range(sentence.start, sentence.end)
        for part, own in [(sentence, positions), *zip(sentence.tokens, zip(positions), strict=True)]:
            total, bare, *sums = (sum(run[at] for at in own) for run in (whole, none, *without, *only))
            effects = [total - value for value in sums[: len(spans)]]
            alone = [value - bare for value in sums[len(spans) :]]
            assert_near([part.total, *part.effects, *part.alone], [total, *effects, *alone], NATS)


@pytest.mark.parametrize("alias", ["tiny-gpt2", "tiny-llama", "tiny-gemma3_text", "tiny-lfm2"])
def test_sources_are_those_of_whole_passes(load, pool_for, alias):
    model = load(alias)
    trace = trace_of(model, prompt=LINES, continuation=REPLY)
    start = SourcesQuestion.about(trace).spans[1][0]
    for query, count in (({}, 3), ({"by": "word", "within": [start, 99]}, 8), ({"within": [1, start]}, 1)):
        found = answer(SourcesQuestion.about(trace, **query), pool_for(alias))
        assert len(found.spans) >= count and "".join(one.text for one in found.sentences) == REPLY
        assert len(found.sentences) == 3
        assert_exact(model, trace, found)


def test_an_ablation_follows_its_tokens(load, pool_for):
    model, first = load("tiny-llama"), 9
    ablate = [{"layer": 0, "mlp": True, "from_position": first}]
    trace = trace_of(model, prompt=LINES, continuation=REPLY, ablate=ablate)
    found = answer(SourcesQuestion.about(trace), pool_for("tiny-llama"))

    def edits(kept):
        return [PlainEdit("mlp_out", 0, positions=[at for at, was in enumerate(kept) if was >= first])]

    assert_exact(model, trace, found, edits=edits)


def test_a_paused_sweep_goes_on_where_it_stopped(load, pool_for, monkeypatch):
    monkeypatch.setattr(sweep, "BATCH_TOKENS", 1)
    pool, shares = pool_for("tiny-llama"), []
    question = SourcesQuestion.about(trace_of(load("tiny-llama"), prompt=LINES, continuation=REPLY))

    def pause(share):
        shares.append(share)
        raise InterruptedError

    progress, found = SweepProgress(on_batch=pause), None
    while found is None and len(shares) < 20:
        with contextlib.suppress(InterruptedError):
            found = answer(question, pool, progress=progress)
    assert len(shares) == 6 and shares == sorted(set(shares))
    assert found == answer(question, pool)


def test_two_documents_that_say_the_same_are_found_by_alone(load, pool):
    model, same = load(SMOL), "Trains have crossed the Halvard Bridge since it opened in 1932."
    messages = [
        {"role": "system", "content": f"{documents.BRIDGE}\n{documents.LIBRARY}"},
        {"role": "user", "content": f"{same}\nWhen did the bridge open?"},
    ]
    trace = trace_of(model, prompt=None, messages=messages, continuation="In 1932.")
    found = answer(SourcesQuestion.about(trace), pool)
    assert [span.text.strip() for span in found.spans] == [documents.BRIDGE, documents.LIBRARY, same]
    assert_exact(model, trace, found)
    ((first, unrelated, second), effects) = found.sentences[0].alone, found.sentences[0].effects
    assert min(first, second) > max(unrelated, *effects) + 2


def test_a_templates_own_system_message_is_no_second_span(load):
    with pytest.raises(InvalidInput, match="This prompt is one paragraph"):
        SourcesQuestion.about(trace_of(load(SMOL), prompt="Why? Tell me.", continuation="No."))


def under_schema(trace, schema):
    response_format = {"type": "json_schema", "json_schema": {"schema": {"properties": {"a": schema}}}}
    params = parse_params({"prompt": "x", "response_format": response_format})
    return replace(trace, info=replace(trace.info, params=params))


@pytest.mark.parametrize(
    ("written", "options", "spelled"),
    [
        (['{"a": "', "sad", '"}'], ["glad", "sad", "cross"], ["glad", "sad", "cross"]),
        (['{"a": "', "sa", "d", '"}'], ["glad", "sad"], ["glad", "sad"]),
        (['{"a": "', "low", '"}'], ["low", "lower"], ['low"}', 'lower"}']),
        (['{"a":', " false", "}"], [True, False], [" true", " false"]),
        (['{"a":', " null", "}"], ["sad", None], [' "sad"', " null"]),
    ],
    ids=["enum", "other tokens", "one begins another", "boolean", "mixed"],
)
def test_each_option_is_scored_whole(load, pool, written, options, spelled):
    model = load(SMOL)
    encode = model.spec.encoder.encode
    pieces = [encode(piece) for piece in written]
    steps = [token_id for piece in pieces for token_id in piece]
    made = trace_of(model, prompt="JSON:", use_chat_template=False, continuation_token_ids=steps)
    trace = under_schema(made, {"enum": options})
    assert [field.has_options for field in answer_fields(trace)] == [True]
    found = answer(OptionsQuestion.about(trace, path="a"), pool).options

    before = ids_of(trace)[: len(trace.prompt_tokens) + len(pieces[0])]
    chosen = options.index(json.loads("".join(written))["a"])
    spellings = [{tuple(encode(text))} for text in spelled]
    if len(written) > 3:
        spellings[chosen].add(tuple(pieces[1] + pieces[2]))
        assert len(spellings[chosen]) == 2

    def whole(ids):
        logprobs = exact_logprobs(model, [*before, *ids], [])
        return sum(logprobs[len(before) + place] for place in range(len(ids)))

    exact = torch.stack([torch.tensor(list(map(whole, own))).logsumexp(0) for own in spellings])
    assert [(one.value, one.is_chosen) for one in found] == [(v, v == options[chosen]) for v in options]
    assert_near([one.logprob for one in found], exact, NATS)
    assert_near([one.share for one in found], exact.softmax(0), NATS)
