"""How cases fill a study in, and what is refused or warned of before anything runs."""

import pytest
from msgspec.structs import replace

from inference.catalog import Catalog
from inference.errors import InvalidInput
from inference.requests import Limits
from tests.support.studies import COMPLAINTS, define

CATALOG = Catalog.load()
CHAT = "smollm2-135m-instruct"


def checked(limits=Limits(), **changes):  # noqa: B008
    return define(CATALOG, COMPLAINTS | changes, limits)


def test_substitution_is_plain_and_happens_once():
    cases = [{"Review Text": r"{{label}} \1 {x}", "label": " NO "}]
    prompt = '{"a": {{{ review_text }}}} {label}'
    definition, (cells,) = checked(cases=cases, variants=[{"prompt": prompt}])
    filled = definition.fill(0, cells, case=0)
    assert (filled.params.prompt, filled.expected) == (r'{"a": {{{label}} \1 {x}}} {label}', "no")


def test_a_definition_reads_back_from_its_own_request():
    variant = {
        "model": CHAT,
        "messages": [{"role": "user", "content": "{{text}}"}],
        "ablate": [{"layer": 1, "mlp": True}],
    }
    definition, _ = checked(variants=[variant], labels=None, expected=None)
    again, _ = checked(**definition.as_request())
    assert replace(again, seed=definition.seed) == definition


def test_each_case_is_sampled_with_its_own_seed_unless_the_variant_gives_one():
    variants = [{"prompt": "{{text}}"}, {"prompt": "So {{text}}"}, {"prompt": "{{text}}", "seed": 7}]
    definition, cases = checked(variants=variants, labels=None, expected=None)
    a, b, given = ([definition.fill(v, c, n).params.seed for n, c in enumerate(cases)] for v in range(3))
    assert (len(set(a)), b, given) == (3, a, [7, 7, 7])


def test_a_labels_name_may_be_a_column():
    cases = [{"to": "Mary", "by": "John", "gold": "mary"}, {"to": "Ann", "by": "Tom", "gold": "Tom"}]
    labels = {"{{to}}": [" {{to}}"], "{{by}}": [" {{by}}"]}
    definition, rows = checked(cases=cases, variants=[{"prompt": "To"}], labels=labels, expected="{{gold}}")
    assert [definition.expected_of(cells) for cells in rows] == ["{{to}}", "{{by}}"]


def test_an_empty_cell_that_the_model_would_read_is_warned_of():
    cases = [{"text": "a", "label": "no"}, {"txt": "b", "label": "no"}, {"text": " ", "label": "no"}]
    (warning,) = checked(cases=cases)[0].warnings
    assert "Case 2 has no text in the column 'text'" in warning and "2 cases in all" in warning


@pytest.mark.parametrize(
    ("changes", "field", "words"),
    [
        (
            {"variants": [{"prompt": "a"}, {"prompt": "{{txt}}"}]},
            "variants[1].prompt",
            "They have 'text', 'label'",
        ),
        ({"expected": "{{gold}}"}, "expected", "{{gold}}"),
        (
            {"cases": [{"text": "a", "label": "no"}, {"text": "b", "label": "maybe"}]},
            "expected",
            "Case 2 expects 'maybe'",
        ),
        ({"expected": "Label"}, "expected", "write {{Label}}"),
        ({"answer": "number"}, "answer", "with labels none is generated"),
        ({"labels": None, "answer": "regex:(a"}, "answer", "missing )"),
        ({"labels": None, "answer": "json:a[b]"}, "answer", "a path such as items[0].name"),
        ({"labels": None, "answer": "number"}, "expected", "Case 1 expects 'yes', which is not one number"),
        ({"labels": None, "answer": "number", "expected": "label"}, "expected", "write {{label}}"),
        ({"labels": None, "answer": "number", "match": "contains"}, "match", "must be equal"),
        ({"labels": None, "expected": None, "match": "contains"}, "match", "needs expected"),
        ({"labels": None, "match": "like"}, "match", "one of equal, contains"),
        ({"labels": None, "cases": [{"text": "a", "label": "b" * 10_001}]}, "expected", "limit is 10,000"),
        ({"labels": {"yes": [" yes"]}}, "labels", "2 to 100"),
        ({"labels": {"yes": [" yes"], "no": []}}, "labels", "The label 'no'"),
        ({"labels": {"yes": [" a"], "no": [" b"], "No ": [" c"]}}, "labels", "Two labels are named 'no'"),
        ({"labels": {"yes": [" not"], "no": [" not so"]}}, "labels", "full stop or a line break"),
        ({"labels": {"yes": [" yes", " yes sir"], "no": [" no"]}}, "labels", "counted twice"),
        (
            {"labels": {"yes": [" {{text}}"], "no": [" {{text}}"]}},
            "labels",
            "Case 1: The labels 'yes' and 'no' are both",
        ),
        ({"variants": [{"name": "x", "prompt": "a"}] * 2}, "variants", "Two variants are named 'x'"),
        ({"variants": [{"prompt": "a", "top_p": 2}]}, "variants[0].top_p", "In variants[0]: top_p must"),
        (
            {"variants": [{"prompt": "a", "continuation": "b"}]},
            "variants[0].continuation",
            "leave continuation out",
        ),
        (
            {"variants": [{"messages": [{"role": "user", "content": "a"}]}]},
            "variants[0].messages",
            "no chat template",
        ),
        (
            {"variants": [{"prompt": "so " * 2000 + "{{text}}"}]},
            "variants[0].prompt",
            "limit for both together",
        ),
        (
            {"cases": [{"text": "a" * 10**6, "label": "no"}], "variants": [{"prompt": "{{text}}" * 10**4}]},
            "cases",
            "Case 1 would put",
        ),
        ({"limits": Limits(max_study_rows=5)}, "cases", "make 6 rows, and the limit is 5"),
        ({"limits": Limits(max_study_tokens=100)}, "cases", "tokens, and the limit is 100"),
    ],
)
def test_a_fault_is_refused_with_its_place(changes, field, words):
    with pytest.raises(InvalidInput) as refusal:
        checked(**changes)
    assert list(refusal.value.fields) == [field]
    assert words in refusal.value.message


def test_digits_overlap_only_where_the_tokenizer_splits_them():
    ratings = {"labels": {"1": [" 1"], "10": [" 10"]}, "expected": None}
    checked(**ratings)
    with pytest.raises(InvalidInput, match="' 1' begin those of ' 10'"):
        checked(**ratings, variants=[{"model": CHAT, "prompt": "{{text}}"}])


@pytest.mark.parametrize(
    ("variant", "spellings", "words"),
    [
        ({"prompt": "{{text}} A:"}, ["yes"], "lacks a leading space"),
        ({"prompt": "{{text}} A:"}, ["yes", " yes"], None),
        ({"prompt": "{{text}}\n"}, ["yes"], None),
        ({"prompt": "{{text}} A: "}, ["yes"], "ends in a space"),
        ({"prompt": "{{text}}", "model": CHAT}, [" yes"], "add the spelling 'yes'"),
        ({"prompt": "{text} A:"}, [" yes"], "two braces"),
    ],
)
def test_a_likely_slip_is_warned_of(variant, spellings, words):
    definition, _ = checked(variants=[variant], labels={"yes": spellings, "no": [" no", "no"]})
    assert [words in warning for warning in definition.warnings] == [True] * bool(words)
