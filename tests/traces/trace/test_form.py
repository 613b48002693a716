import pytest
from django.test import Client
from django.utils.html import escape

from inference.params import FIELDS, Ablation, Params
from traces import storage
from traces.models import TraceRow


def params_of(row):
    return storage.load_request(row).params


def test_a_prompt_alone_runs_with_the_defaults_and_is_unlisted(run_form):
    row = run_form(prompt="Hello")
    assert params_of(row) == Params(prompt="Hello", model="gpt2", seed=params_of(row).seed)
    assert row.visibility == "unlisted"


def test_the_form_offers_every_parameter_with_its_help(visitor):
    page = visitor.get("/new/").text
    for name, field in FIELDS.items():
        assert f'name="{name}"' in page
        assert name in ("prompt", "model") or escape(field.rule.help) in page


def test_line_breaks_become_lf_and_nothing_else_changes(run_form):
    assert params_of(run_form(prompt="\r\n a\r\nb\0\t ")).prompt == "\n a\nb\0\t "


def test_each_kind_of_field_reaches_the_request(run_form):
    row = run_form(
        prompt="Hi",
        temperature="0",
        top_p=".5",
        seed=str(2**63 - 1),
        add_bos="true",
        lens_final_norm="false",
        probes=["", "attention"],
        layers="0, 4-6",
        ablate="h9.9@1, m3",
        title="Mine",
        visibility="private",
    )
    assert (row.title, row.visibility) == ("Mine", "private")
    assert params_of(row) == Params(
        prompt="Hi",
        model="gpt2",
        temperature=0,
        top_p=0.5,
        seed=2**63 - 1,
        add_bos=True,
        lens_final_norm=False,
        probes=("attention",),
        layers=(0, 4, 5, 6),
        ablate=(Ablation(9, head=9, from_position=1), Ablation(3, mlp=True)),
    )


def test_unticking_every_probe_switches_them_off(run_form):
    assert params_of(run_form(prompt="Hi", probes=[""])).probes == ()


def test_a_pasted_text_is_scored_without_a_prompt(run_form):
    assert params_of(run_form(prompt="", continuation="Hello world!")).continuation == "Hello world!"


def test_samples_make_fellow_traces_that_the_page_lists(run_form, visitor):
    row = run_form(prompt="Hi", samples="3", seed="5")
    fellows = TraceRow.objects.filter(batch=row.batch)
    assert sorted(params_of(fellow).seed for fellow in fellows) == [5, 6, 7]
    page = visitor.get(row.get_absolute_url()).text
    assert all(f'href="{fellow.get_absolute_url()}"' in page for fellow in fellows)


@pytest.mark.parametrize(
    ("name", "typed", "message"),
    [
        ("temperature", "9", "between 0 and 5; found 9"),
        ("temperature", "nan", "found 'nan'"),
        ("temperature", "1e999", "found '1e999'"),
        ("max_new_tokens", "2.5", "a whole number"),
        ("seed", "9" * 5000, "Seed must be"),
        ("samples", "17", "16"),
        ("layers", "12", "between 0 and 11"),
        ("layers", "7-3", "found '7-3'"),
        ("layers", "0-999 " * 20, "found '0-999'"),
        ("ablate", "head nine", "Write heads as h9.9"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_is_named_at_its_field_and_what_was_typed_is_kept(visitor, name, typed, message):
    response = visitor.post("/new/", {"prompt": "\nKeep <b>this</b> ", name: typed})
    form = response.context["form"]
    assert response.status_code == 400
    assert message in form.errors[name][0]
    assert ">\n\nKeep &lt;b&gt;this&lt;/b&gt; </textarea>" in response.text
    assert f'value="{typed}"' in response.text
    assert [name in [field.name for field in fold.fields] for fold in form.folds() if fold.is_open] == [True]
    assert not TraceRow.objects.exists()


def test_a_prompt_that_is_too_long_is_refused_with_its_count_and_the_limit(visitor):
    response = visitor.post("/new/", {"prompt": " cat" * 1100})
    message = response.context["form"].errors["prompt"][0].replace(",", "")
    assert response.status_code == 400
    assert "1100" in message and "1024" in message


def test_a_limit_is_explained_on_the_form_with_the_prompt_kept(visitor, run_form, settings):
    settings.HEATMAP_MAX_UNFINISHED_PER_CLIENT = 1
    run_form(prompt="One")
    response = visitor.post("/new/", {"prompt": "Two"})
    assert response.status_code == 429 and "Retry-After" in response
    assert "Two</textarea>" in response.text


def test_more_settings_brings_the_prompt_along_and_runs_nothing(visitor):
    response = visitor.post("/new/", {"prompt": "So far", "settings": "open"})
    assert "So far</textarea>" in response.text
    assert response.text.count(" checked") == 5
    assert not TraceRow.objects.exists()


def test_the_gallery_is_not_offered_to_those_who_may_not_publish(visitor, settings):
    assert 'value="public"' in visitor.get("/new/").text
    settings.HEATMAP_ANONYMOUS_PUBLISH = False
    assert 'value="public"' not in visitor.get("/new/").text


def test_a_private_trace_runs_again_as_private(run_form, visitor):
    row = run_form(prompt="Secret", visibility="private")
    assert visitor.get("/new/", {"from": row.pk}).context["form"]["visibility"].value() == "private"


def test_a_stranger_cannot_read_a_private_prompt_through_run_again(run_form, client):
    row = run_form(prompt="Secret", visibility="private")
    assert client.get("/new/", {"from": row.pk}).status_code == 404


def test_with_an_idle_worker_the_traces_page_opens_with_its_first_token(
    client, background_worker, monkeypatch
):
    # However slow this machine is, the wait is to end because the token came.
    monkeypatch.setattr("traces.trace.queue.PICK_UP_SECONDS", 60)
    monkeypatch.setattr("traces.trace.queue.FIRST_STEP_SECONDS", 60)
    background_worker.preload("gpt2")
    form = {"prompt": "The cat sat on the", "model": "gpt2", "temperature": 0, "max_new_tokens": 8}
    assert "> floor</span>" in client.post("/new/", form | {"visibility": "unlisted"}, follow=True).text


@pytest.mark.parametrize(
    "bad",
    [
        {"temperature": "9", "layers": "12", "ablate": "head nine"},
        {"prompt": "", "top_p": "2", "samples": "17"},
        {"max_k": "999", "layers": "12", "ablate": "h0.99"},
    ],
)
def test_three_bad_fields_are_reported_together(visitor, bad):
    response = visitor.post("/new/", {"prompt": "Hi", "min_k": "100", "max_k": "100", **bad})
    assert (response.status_code, set(response.context["form"].errors)) == (400, set(bad))


def test_an_error_names_fields_by_their_labels_on_pages_and_by_name_in_the_api(visitor):
    form = visitor.post("/new/", {"prompt": "Hi", "min_k": "9", "max_k": "4", "seed": "top_p x"}).context[
        "form"
    ]
    assert form.errors["min_k"] == ["Fewest candidates must be at most “Most candidates”, 4; found 9."]
    assert form.errors["seed"][0].endswith("found 'top_p x'.")
    body = {"prompt": "Hi", "sample_top_k": -1}
    for headers, name in [({}, "sample_top_k"), ({"X-Heatmap-Page": "true"}, "Top-k")]:
        error = Client().post("/api/traces/", body, "application/json", headers=headers).json()["error"]
        assert error["message"].startswith(f"{name} must be") and list(error["fields"]) == ["sample_top_k"]


def test_run_again_keeps_a_title_that_was_given_but_not_one_made_from_the_prompt(visitor, run_form):
    for given, offered in [("My study", "My study"), ("", None)]:
        row = run_form(prompt="Hi", title=given)
        assert visitor.get(f"/new/?from={row.pk}").context["form"]["title"].value() == offered


def test_a_link_fills_the_form_but_never_chooses_who_will_see_it(visitor):
    query = {"prompt": " <b>Once", "temperature": "0", "probes": "attention", "visibility": "public"}
    form = visitor.get("/new/", query).context["form"]

    assert [form[name].value() for name in query] == [" <b>Once", "0", ["attention"], "unlisted"]
    assert visitor.get("/new/", {"continuation": " mat"}).context["form"]["mode"].value() == "score"
    assert visitor.get("/new/", {"mode": "chat"}).context["form"]["model"].value() == "smollm2-135m-instruct"


def test_only_the_task_of_scoring_takes_the_text_to_score_and_it_needs_one(visitor, run_form):
    both = {"prompt": "The cat sat on the", "continuation": " mat"}

    assert [run_form(mode=mode, **both).is_scored for mode in ("text", "score")] == [False, True]
    refused = visitor.post("/new/", {"mode": "score", "prompt": "The cat"})
    assert list(refused.context["form"].errors) == ["continuation"]
