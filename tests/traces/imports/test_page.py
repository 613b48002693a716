import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from traces.models import TraceRow


def chat_response(*texts, padding=""):
    choices = [
        {"index": i, "message": {"content": t}, "logprobs": {"content": [{"token": t, "logprob": -1.0}]}}
        for i, t in enumerate(texts)
    ]
    return json.dumps({"model": "some-model", "choices": choices}) + padding


def test_a_chosen_file_opens_as_a_trace(run_form):
    row = run_form("/import/", file=SimpleUploadedFile("a.json", chat_response("Hi").encode()), title="Mine")
    assert (row.title, row.is_imported, row.total_logprob) == ("Mine", True, -1)


def test_pasted_text_may_be_as_large_as_a_file(run_form):
    assert run_form("/import/", text=chat_response("Hi", padding=" " * 3_000_000)).step_count == 1


def test_several_traces_in_one_file_are_listed(visitor):
    response = visitor.post("/import/", {"text": chat_response("Yes", "No")}, follow=True)
    assert "Imported 2 traces." in response.text
    assert len(response.context["cards"]) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "Choose a file or paste"), ('{"greeting": "Hi"}', "logprobs")],
)
def test_a_refusal_names_the_cause_keeps_the_text_and_stores_nothing(visitor, text, message):
    response = visitor.post("/import/", {"text": text})
    form = response.context["form"]
    assert response.status_code == 400
    assert message in form.errors.as_text()
    assert form["text"].value() == text
    assert not TraceRow.objects.exists()


def test_a_closed_site_says_so_before_any_upload(visitor, settings):
    settings.HEATMAP_ANONYMOUS_RUN = False
    page = visitor.get("/import/").text
    assert "You need an account" in page and 'type="file"' not in page


def test_a_title_goes_before_each_name_of_a_batch(visitor):
    lines = [json.dumps({"custom_id": name, "response": json.loads(chat_response("Hi"))}) for name in "ab"]
    visitor.post("/import/", {"text": "\n".join(lines), "title": "Run 3"})
    assert sorted(TraceRow.objects.values_list("title", flat=True)) == ["Run 3: a", "Run 3: b"]
