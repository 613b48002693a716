import gzip
import json
import sys

import msgspec
import pytest

from inference.format.archive import Saved, write_archive
from inference.format.export import to_document
from inference.format.readers import read_file
from inference.format.readers.limits import MAX_BYTES, MAX_TOKENS, MAX_TRACES, BadFile
from inference.format.table import csv_chunks
from tests.support.made_up import as_lines, chat, entry, plain_trace, read_one

TRACE = plain_trace()
LINE = as_lines(chat(entry("a")))
CSV = b"".join(csv_chunks(TRACE))
ROWS = CSV.splitlines(keepends=True)


def changed(document, path, value):
    copy = place = json.loads(json.dumps(document))
    *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
    for key in parents:
        place = place[key]
    place[last] = value
    return as_lines(copy)


def trace_with(path, value):
    return changed(to_document(TRACE), path, value)


def archive_with(path, value):
    return changed(json.loads(gzip.decompress(write_archive(Saved(TRACE)))), path, value)


REFUSALS = [
    (b" \n", "is empty"),
    (b"Hello there", "starts with 'Hello there'"),
    (b"PK\x03\x04rest", "save the sheet as CSV"),
    (b'{"id": 1, "name": "x"}', "Its keys are 'id, name'. It must be trace JSON"),
    (b"[1, 2]", "no logprobs in a known shape. It starts with"),
    (b"{'choices': []}", "printed Python"),
    (b"ChatCompletion(id='c1', choices=[])", r"Save response.model_dump_json\(\)"),
    (b"id='c1' choices=[]", "printed Python object"),
    (b"[RequestOutput(request_id=0, prompt='a')]", "printed vLLM output"),
    (b"{\n  id: 'c1',\n  choices: [ [Object] ]\n}", "JSON.stringify"),
    (b"interactions:\n- request:\n", "cassette in YAML"),
    (b'{"custom_id": "a", "body": {"messages": []}}', "Import the batch's output file"),
    (b'\n{\n"a": tru}\n', r"Line 3, column \d+: the JSON is broken"),
    (LINE[:-9], "Line 1, .* cut short"),
    ("é".encode() + b"\n\xff\x81", "damaged"),
    (b'{"a": "\n{"b":' + b"[" * 100_000, "nested more than 64 levels"),
    (LINE + b'{"a": 1}\n' * (MAX_TRACES + 1), "more than 1,000 parts that cannot be read"),
    (
        b'{"choices": [{"text": "", "finish_reason": "stop"}]}\n' * (MAX_TRACES + 1),
        "Line 1: this OpenAI chat response has no logprobs",
    ),
    (gzip.compress(LINE)[:-12], "damaged or cut short"),
    (b"[" * 100_000, "nested more than 64 levels"),
    (b'{"a":' * 65 + b"1" + b"}" * 65, "nested more than 64 levels"),
    (LINE * (MAX_TRACES + 1), "more than 1,000 responses"),
    (as_lines(chat(entry("a", 0.9))), "above 0 is impossible"),
    (
        b'{"choices": [{"logprobs": {"tokens": ["a", "b"], "token_logprobs": [-1]}}]}',
        "2 tokens but 1 token_logprobs",
    ),
    (as_lines(chat(entry("a" * 2001))), "A token has 2,001 characters"),
    (as_lines({"request": {"prompt": "a" * 10**5}, "response": {"choices": [{}] * 999}}), "prompts' total"),
    (trace_with("schema_version", "3.0.0"), "schema_version is '3.0.0', and only version 2.x"),
    (b'{"schema_version": "1.0.0", "alignment": {}, "steps": []}', "activation diff"),
    (trace_with("steps", []), "no steps"),
    (trace_with("steps.1.step", 5), "Step 1: it says that it is step 5"),
    (trace_with("steps.1.raw.candidates.0.prob", 7), r"Step 1: .*raw.candidates\[0\].prob"),
    (trace_with("steps.0.raw.entropy", "inf"), "Step 0: .*raw.entropy"),
    (trace_with("tokens.prompt_token_ids", [1]), "2 prompt_tokens but 1 prompt_token_ids"),
    (trace_with("steps.0.attention.0.top_positions.0.position", 99), "looks past that token"),
    (ROWS[0], "no rows under the header on line 1"),
    (CSV.replace(b"selected_token,", b"chosen,"), "lacks these columns: selected_token"),
    (CSV.replace(b"0.25", b"1.251.619.815", 1), "Line 3, prob: '1.251.619.815' is not a number"),
    (CSV.replace(b"1001", b"1.000", 1), "may be 1 or 1000"),
    (b"".join([ROWS[0], *ROWS[7:]]), "rows of step 0 are missing"),
    (CSV + ROWS[1].replace(b'"x"', b'"w"'), "Line 14: step 0 already has another candidate of rank 1"),
    (CSV + ROWS[1].replace(b" sat", b" ran"), "Lines 2 and 14 are of one step"),
    (CSV + b'1,"raw",4\n', "Line 14 has 3 cells"),
    (CSV + b'1,"raw\n', "Line 14: the CSV is broken"),
    (archive_with("archive_version", 2), "archive of version '2', and this release reads version 1"),
    (archive_with("trace.candidates", [{}]), "candidates has a list of 1 where 4 are expected"),
    (archive_with("trace.candidates.2.raw.tokens", []), "candidates for token 2 differ in length"),
    (archive_with("trace.lens.entropy.1", [1.0]), "Lens.entropy has a list of 1 where 2"),
    (archive_with("trace.lens.vocabulary", {}), "an id with no text"),
    (archive_with("trace.activations.top_values.0.0.0", []), "top lists of activations differ"),
    (archive_with("trace.attention.num_layers", 10**9), "No model has"),
    (archive_with("trace.steps.0.logprob", 3.0), "Token 2 has a log-probability that is above 0"),
    (archive_with("trace.info.params.model", None), "name another model"),
    (archive_with("trace.info.params.temperature", -1), "temperature must be a number between 0 and 5"),
]


@pytest.mark.parametrize(("data", "message"), REFUSALS, ids=[message for _, message in REFUSALS])
def test_a_bad_file_is_refused_with_the_cause_and_the_place(data, message):
    with pytest.raises(BadFile, match=message):
        read_file(data)


def test_brackets_inside_tokens_are_not_nesting():
    text = '\\"' + "[{" * 100 + "\\"
    assert read_one(chat(entry(text), entry(text))).info.text == text * 2


def test_a_file_past_the_size_limit_is_refused_unread():
    with pytest.raises(BadFile, match="The file is over the limit of 50 MB"):
        read_file(bytes(MAX_BYTES + 1))


@pytest.mark.parametrize(("start", "limit"), [(b"", "1 MB"), (b'{"archive_version":1', "3 MB")])
def test_a_small_file_that_unpacks_to_a_huge_one_is_refused(start, limit):
    with pytest.raises(BadFile, match=f"Unpacked, the file is over the limit of {limit}"):
        read_file(gzip.compress(start + b" " * 2**23), max_bytes=2**20)


def test_a_file_with_too_many_tokens_is_refused():
    lists = {"tokens": [""] * (MAX_TOKENS + 1), "token_logprobs": [0] * (MAX_TOKENS + 1)}
    with pytest.raises(BadFile, match="more than 250,000 tokens"):
        read_file(msgspec.json.encode({"choices": [{"logprobs": lists}]}))


def test_no_link_or_path_inside_a_file_is_opened(tmp_path):
    document, touched = to_document(TRACE, lambda step: (tmp_path / "sidecar.npz").as_uri()), []
    document["metadata"]["model"] = str(tmp_path / "model")
    document["$schema"] = str(tmp_path / "schema.json")
    # An audit hook cannot be removed, so it only looks for this test's own folder.
    sys.addaudithook(
        lambda event, args: event == "open" and str(tmp_path) in str(args[0]) and touched.append(args)
    )

    trace = read_one(document)

    assert touched == []
    assert "never opened" in trace.info.warnings[-1]
    assert to_document(trace)["steps"][0]["attention_sidecar_ref"] is None


def test_a_file_that_is_cut_anywhere_is_said_to_be_cut_short():
    whole = json.dumps(chat(entry("é\n", -1.5e-7), stream=False, usage=None)).encode()
    for length in range(2, len(whole)):
        with pytest.raises(BadFile, match="cut short"):
            read_file(whole[:length])


@pytest.mark.parametrize("padding", range(4050, 4100))
def test_values_that_follow_each_other_on_one_line_are_told_apart_whatever_their_length(padding):
    one = json.dumps({"note": "a" * padding, "é": [True, None, -1.5e-7], "response": chat(entry("a"))})
    assert len(read_file((one * 3).encode()).traces) == 3
