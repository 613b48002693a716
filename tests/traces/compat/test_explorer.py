import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from tests.support.needs import shared_file
from tests.support.reference import Reference
from tests.support.tiny_models import BOS, EOS, save_tiny_model, save_tiny_tokenizer

TEXT = "The cat sat on the mat"
IDS = [50256, 464, 3797, 3332, 319, 262, 2603]
VALID = {
    "/tokenize": {"text": TEXT},
    "/trace": {"text": TEXT, "token_indices": [1]},
    "/attention": {"text": TEXT, "layer": 0, "head": 0},
    "/predict": {"text": TEXT, "token_index": 1},
}


@pytest.fixture(scope="module")
def document():
    return shared_file("spec/gpt2-api.md").read_text()


@pytest.fixture(scope="module")
def reference(gpt2_folder):
    return Reference(gpt2_folder, IDS)


def example(document, path):
    """The request and the response that the explorer's reference shows for a route."""
    section = document.split(f"\nPOST {path}\n")[1]
    return [json.loads(block) for block in re.findall(r"^\{$.*?^\}$", section, re.M | re.S)[:2]]


def shape_of(value):
    if isinstance(value, dict):
        return {key: shape_of(item) for key, item in value.items()}
    return [shape_of(value[0])] if isinstance(value, list) else type(value)


def token_ids(response):
    return [token["token_id"] for token in response.json()["tokens"]]


def test_the_tokenize_example_comes_back_exactly_with_no_worker_or_database(post, document):
    request, expected = example(document, "/tokenize")

    assert post("/tokenize", request).json() == expected


def test_the_attention_example_comes_back_within_its_rounding(call, document):
    request, expected = example(document, "/attention")

    answer = call("/attention", **request)

    np.testing.assert_allclose(answer.pop("attention_matrix"), expected.pop("attention_matrix"), atol=0.006)
    assert answer == expected


def test_trace_and_predict_have_the_shapes_of_their_examples(call, document):
    for path in ("/trace", "/predict"):
        request, expected = example(document, path)

        assert shape_of(call(path, **request)) == shape_of(expected)


def test_every_message_of_the_error_table_is_matched_to_the_character(post, document):
    table = document.split("Error message Cause\n")[1].split("\n\n")[0].splitlines()
    listed = [re.split(r" (?:Missing|Requested|Invalid) ", row)[0] for row in table]
    provoked = [
        post("/tokenize", {}),
        post("/trace", {"text": TEXT}),
        post("/predict", {"text": TEXT, "token_index": 9}),
        post("/attention", {"text": TEXT, "layer": 12, "head": 0}),
        post("/attention", {"text": TEXT, "layer": 0, "head": 12}),
    ]

    assert [(response.status_code, response.json()) for response in provoked] == [
        (400, {"error": message.replace("N", "9").replace("M", "6")}) for message in listed
    ]


def test_attention_agrees_with_an_eager_computation(call, reference):
    matrix = call("/attention", text=TEXT, layer=11, head=7)["attention_matrix"]

    np.testing.assert_allclose(matrix, reference.seen["weights"][11][7], atol=1e-4)
    assert not np.triu(matrix, 1).any()


def test_predict_agrees_with_an_independent_logit_lens(call, reference, gpt2_folder):
    tokenizer = Tokenizer.from_file(str(gpt2_folder / "tokenizer.json"))
    lens = [reference.lens_probs(layer) for layer in range(12)]
    for index in (0, 5):
        layers = call("/predict", text=TEXT, token_index=index)["predictions_by_layer"]

        assert [layer["layer"] for layer in layers] == list(range(12))
        for layer in layers:
            probs, ids = lens[layer["layer"]][index].topk(5)
            assert layer["top_tokens"] == [
                {
                    "token": tokenizer.decode([i], skip_special_tokens=False),
                    "probability": pytest.approx(p, abs=1e-4),
                }
                for i, p in zip(ids.tolist(), probs.tolist(), strict=True)
            ]


def test_trace_agrees_with_an_independent_pca(call, reference):
    indices = [6, 2, 4]
    states = np.array(
        [reference.seen["resid_post"][layer][i].numpy() for i in indices for layer in range(12)]
    )
    left, sizes, _ = np.linalg.svd(states - states.mean(axis=0), full_matrices=False)
    expected = (left * sizes)[:, :2]

    answer = call("/trace", text=TEXT, token_indices=indices)

    assert [(token["index"], token["token_str"]) for token in answer["tokens"]] == [
        (6, " mat"),
        (2, " cat"),
        (4, " on"),
    ]
    paths = [answer["trajectories"][str(i)] for i in indices]
    assert [[point["layer"] for point in path] for path in paths] == [list(range(12))] * 3
    points = np.array([(point["x"], point["y"]) for path in paths for point in path])
    # An axis has no sign of its own.
    np.testing.assert_allclose(points, expected * np.sign((points * expected).sum(axis=0)), atol=1e-2)
    np.testing.assert_allclose(answer["pca_explained_variance"], (sizes**2 / (sizes**2).sum())[:2], atol=1e-4)


def test_text_is_taken_exactly_and_always_follows_a_marker_of_ours(post):
    for text, ids in {
        "<|endoftext|>The": [50256, 464],
        " ": [220],
        "a\r\nb": [64, 201, 198, 65],
        "\0😊": [188, 47249, 232],
    }.items():
        assert token_ids(post("/tokenize", {"text": text})) == [50256, *ids]


def test_another_model_answers_with_its_own_shape_and_limits(call, post):
    request = {"text": TEXT, "model": "pythia-70m", "layer": 5, "head": 7}

    answer = call("/attention", **request)

    assert (answer["n_layers"], answer["n_heads"], answer["tokens"][0]) == (6, 8, "<|endoftext|>")
    assert post("/attention", request | {"layer": 6}).json() == {"error": "layer must be between 0 and 5"}


def test_a_chat_model_gets_the_marker_and_no_template(post):
    tokens = post("/tokenize", {"text": "Hi", "model": "smollm2-135m-instruct"}).json()["tokens"]

    assert [token["token_str"] for token in tokens] == ["<|endoftext|>", "Hi"]


@pytest.mark.parametrize(
    ("named", "opening"),
    [({}, [BOS]), ({"bos_token": None}, [EOS]), ({"bos_token": None, "eos_token": None}, [])],
)
def test_a_vocabulary_without_the_marker_opens_with_what_it_has(post, add_model, tmp_path, named, opening):
    save_tiny_tokenizer(save_tiny_model("llama", tmp_path), sentencepiece=True, **named)
    add_model("tiny", tmp_path)

    *first, last = post("/tokenize", {"text": "cat", "model": "tiny"}).json()["tokens"]

    assert ([token["token_id"] for token in first], last["token_str"]) == (opening, " cat")


def test_a_model_without_attention_says_so(post, add_model, tmp_path):
    add_model("mamba", save_tiny_model("mamba", tmp_path))

    response = post("/attention", VALID["/attention"] | {"model": "mamba"})

    assert (response.status_code, response.json()) == (
        400,
        {"error": "The model mamba has no attention heads."},
    )


def test_the_longest_text_fits_and_one_more_token_is_refused(post):
    assert len(token_ids(post("/tokenize", {"text": " a" * 1023}))) == 1024
    for path, body in VALID.items():
        response = post(path, body | {"text": " a" * 1024})

        assert response.status_code == 400
        assert re.search("1025 tokens.*1024", response.json()["error"])


@pytest.mark.parametrize(
    ("path", "change", "message"),
    [
        *((path, {"text": text}, '"text" field is required') for path in VALID for text in (None, "")),
        ("/tokenize", {"text": ["a"]}, "text must be a string; found ['a']."),
        ("/tokenize", {"text": "a\ud83d"}, "text holds a lone surrogate, U+D83D"),
        ("/tokenize", {"model": "gpt5"}, "model must be one of gpt2, "),
        ("/tokenize", {"model": ["gpt2"]}, "model must be a string"),
        ("/trace", {"token_indices": None}, '"token_indices" field is required'),
        ("/trace", {"token_indices": []}, "token_indices must be a list of one or more whole numbers"),
        ("/trace", {"token_indices": 1}, "token_indices must be a list"),
        ("/trace", {"token_indices": [1, True]}, "token_indices must be a list"),
        ("/trace", {"token_indices": [[1]]}, "token_indices must be a list"),
        ("/trace", {"token_indices": [2, 2]}, "token_indices must be free of repeats"),
        ("/trace", {"token_indices": [1, 7]}, "token_index 7 out of range (0–6)"),
        ("/trace", {"token_indices": [-1]}, "token_index -1 out of range (0–6)"),
        ("/attention", {"layer": None}, '"layer" field is required'),
        ("/attention", {"head": None}, '"head" field is required'),
        ("/attention", {"layer": -1}, "layer must be between 0 and 11"),
        ("/attention", {"head": 10**30}, "head must be between 0 and 11"),
        ("/attention", {"layer": "5"}, "layer must be a whole number; found '5'."),
        ("/attention", {"head": True}, "head must be a whole number; found true."),
        ("/attention", {"head": float("nan")}, "head must be a whole number; found nan."),
        ("/predict", {"token_index": None}, '"token_index" field is required'),
        ("/predict", {"token_index": -1}, "token_index -1 out of range (0–6)"),
        ("/predict", {"token_index": 1.5}, "token_index must be a whole number; found 1.5."),
    ],
)
def test_bad_input_is_told_its_cause_before_anything_is_queued(post, path, change, message):
    response = post(path, VALID[path] | change)

    assert response.status_code == 400
    assert response.json()["error"].startswith(message)


def test_fields_that_the_explorer_does_not_know_are_ignored(post):
    assert token_ids(post("/tokenize", {"text": TEXT, "requestId": 4})) == IDS


@given(text=st.text(st.characters(codec="ascii"), min_size=1))
def test_the_tokens_are_numbered_and_spell_the_text(post, text):
    tokens = post("/tokenize", {"text": text}).json()["tokens"]

    assert [token["index"] for token in tokens] == list(range(len(tokens)))
    assert "".join(token["token_str"] for token in tokens) == f"<|endoftext|>{text}"


def test_a_matrix_too_large_to_send_is_refused_before_it_is_computed(post, db):
    response = post("/attention", VALID["/attention"] | {"text": " a" * 1500, "model": "pythia-70m"})
    assert response.status_code == 400
    assert re.search("1501 tokens.*1500", response.json()["error"])
