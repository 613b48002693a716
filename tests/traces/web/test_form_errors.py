import pytest

from inference.errors import InvalidInput
from inference.params import parse_params
from inference.studies.parsing import in_variant
from traces.web.form_errors import failure_with_labels, labelled


def shown(request):
    with pytest.raises(InvalidInput) as refusal:
        parse_params(request)
    return labelled(refusal.value).message


def test_each_of_several_errors_is_labelled_and_what_was_typed_stays():
    typed = "a top_p lens_final_norm add_bos max_k messages[0] b"
    assert shown({"prompt": "Hi", "add_bos": typed, "lens_final_norm": 1}) == (
        f"Start token must be true or false; found '{typed}'. "
        "Final norm in the lens must be true or false; found 1."
    )


def test_another_field_that_an_error_names_is_labelled_too():
    request = {"continuation": "a", "continuation_token_ids": [1]}
    assert shown(request) == "Give “Text to score” or “Token ids to score”, not both."


def test_an_error_in_a_variant_counts_variants_from_one():
    with pytest.raises(InvalidInput) as refusal, in_variant(1):
        parse_params({"prompt": "Hi", "min_k": 9, "max_k": 4})
    assert labelled(refusal.value).message == (
        "In variant 2: “Fewest candidates” must be at most “Most candidates”, 4; found 9."
    )


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ("add_bos cannot be true.", "Start token cannot be true."),
        (
            "The prompt has 9 tokens and max_new_tokens is 4;",
            "The prompt has 9 tokens and “New tokens” is 4;",
        ),
        ("It is passed in messages[2] (user).", "It is passed in message 3 (user)."),
        ("", ""),
    ],
)
def test_a_failed_job_reads_with_labels(stored, expected):
    assert failure_with_labels(stored) == expected
