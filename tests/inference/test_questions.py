"""The table of on-demand probes: what every entry must provide."""

from urllib.parse import parse_qsl

import pytest

from inference import questions as q
from inference.fields import parse_query, query_string

ROUTED = [entry for entry in q.TABLE if entry.route]


def overrides(kind, method):
    return any(method in vars(base) for base in kind.__mro__ if base is not q.BaseQuestion)


@pytest.mark.parametrize("entry", ROUTED, ids=lambda entry: entry.name)
def test_an_entry_has_the_methods_that_its_route_and_its_export_call(entry):
    needed = ["check", "from_query", *(["to_query", "dimensions"] if entry.exported else [])]
    assert [method for method in needed if not overrides(entry.question, method)] == []
    assert issubclass(entry.question.query_type, q.PairQuery) == (entry.traces == 2)


@pytest.mark.parametrize(
    ("question", "key"),
    [
        (q.AttentionQuestion(None, layer=5, head=0), "head=0&layer=5"),
        (q.TrajectoriesQuestion(None, [3, 1]), "positions=3%2C1"),
        (q.TrajectoriesQuestion(None, [0], normalize=True), "normalize=true&positions=0"),
        (q.AttributionQuestion(None, 4, 262), "token=5"),
        (q.AttributionQuestion(None, 4, 262, versus_token_id=0), "token=5&versus_token_id=0"),
    ],
)
def test_an_exported_answer_is_keyed_by_the_query_that_the_page_sends(question, key):
    assert query_string(question.to_query()) == key
    assert parse_query(question.query_type, dict(parse_qsl(key))) == question.to_query()


@pytest.mark.parametrize(("kind", "traces"), [(q.ActivationDiffQuestion, 2), (q.SidecarQuestion, 1)])
def test_an_answer_about_two_traces_or_in_binary_cannot_be_marked_for_export(kind, traces):
    with pytest.raises(TypeError):
        q.Entry(kind, "somewhere/", exported=True, traces=traces)
