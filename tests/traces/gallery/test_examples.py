import math
import re
from importlib import import_module

import pytest
from django.apps import apps
from django.test import Client

from tests.support.visitor import Visitor
from traces import storage
from traces.gallery.examples import seed
from traces.gallery.examples.listed import CHAT_MODEL, EXAMPLES, GPT2, IS, MARY
from traces.gallery.examples.seed import add_waiting_examples, example_rows, queue_examples
from traces.models import Collection, Job, OneTimeTask, Priority, Status, Study, TraceRow

SERVED = [GPT2, CHAT_MODEL, "pythia-70m"]
TITLES_IN_1_0 = [
    "Scoring a text: find the odd word",
    "A fact, then guesswork",
    "Greedy decoding falls into a loop",
    "A hot sampler takes long shots",
    "Nonsense is hard once and easy twice",
    "John and Mary: who gets the bag?",
    "John and Mary, with the name-mover heads off",
]


@pytest.fixture(autouse=True)
def downloaded(settings, monkeypatch):
    """The aliases that are on this machine, as far as the examples can tell."""
    settings.HEATMAP_EXAMPLES, aliases = True, {GPT2}
    monkeypatch.setattr(seed, "is_cached", lambda entry: entry.alias in aliases)
    return aliases


def percent(logprob):
    return f"{math.exp(logprob):.0%}"


def test_a_first_start_makes_real_examples_and_what_each_says_is_true(run_jobs, downloaded, subtests):
    downloaded.add(CHAT_MODEL)
    queue_examples()
    for _ in range(2):
        add_waiting_examples(SERVED)
        assert not Job.objects.filter(priority__lte=Priority.TRACE).exists()
        run_jobs()
    rows, api = example_rows(), Visitor()
    traces = {name: storage.load_trace(row, "lens", "candidates") for name, row in rows.items()}
    steps = {name: trace.steps for name, trace in traces.items()}
    assert {row.status for row in rows.values()} == {Status.DONE} and rows.keys() == EXAMPLES.keys()

    def says(name, *phrases):
        assert all(phrase in rows[name].description for phrase in phrases), (rows[name].description, phrases)

    def least_likely(name):
        return min(steps[name], key=lambda step: step.logprob)

    def token_opened_on(name):
        return traces[name].tokens[int(rows[name].example_url.partition("?token=")[2])]

    with subtests.test("colours"):
        assert (steps["fact"][0].token, steps["fact"][0].rank) == (" Paris", 1)
        says("fact", percent(steps["fact"][0].logprob))
        rounds = [step.logprob for step in steps["loop"] if step.token == " death"]
        assert len(rounds) > 2 and rounds == sorted(rounds) and rounds[-1] > -0.01
        assert sum(step.rank > 10 for step in steps["hot"]) >= 5
        first, second = (step.logprob for step in steps["repeat"] if step.token == " anchor")
        says("repeat", f"{math.exp(first) * 1e6:.0f} in a million to {percent(second)}")
        odd = least_likely("odd word")
        says(
            "odd word",
            f"“{odd.token.strip()}” had a chance of {math.exp(odd.logprob) * 1e9:.0f} in a billion",
        )
        city = least_likely("chat")
        says("chat", f"“{city.token.strip()}”", percent(city.logprob))
        opened = [token_opened_on(name) for name in ("chat", "odd word", "repeat")]
        assert [token.logprob for token in opened] == [city.logprob, odd.logprob, second]
    with subtests.test("insides"):
        intact, ablated = percent(steps["bag"][0].logprob), percent(steps["bag ablated"][0].logprob)
        says("bag ablated", f"from {intact} to {ablated}")
        compared = api.read("/api/compare/", a=rows["bag"].pk, b=rows["bag ablated"].pk)
        says("bag", f"layer {compared['steps'][0]['first_leads_a']},", intact)
        (plain, *_), (steered, *_) = steps["restaurant"], steps["steering"]
        says("steering", f"was “{plain.token.strip()}”, and is now “{steered.token.strip()}”")
    with subtests.test("causes"):
        words = api.computed(f"/api/traces/{rows['words'].pk}/influence/", run_jobs, step=0, by="word").json()
        (effect,) = (span["effect"] for span in words["spans"] if span["text"].strip() == "Paris")
        says("words", f"from {percent(words['total'])} to {percent(words['total'] - effect)}")
        pair = {"a": rows["milk"].pk, "b": rows["milk corrupted"].pk, "versus_token_id": MARY}
        sweep = api.computed("/api/patching/", run_jobs, step=0, site="resid_pre", **pair).json()
        strongest = [traces["milk"].tokens[row.index(max(row))].token for row in sweep["values"]]
        assert sweep["clean"] > 0 > sweep["corrupted"] and strongest == [" Mary"] * 9 + [" to"] * 3
        pair = {"a": rows["keys"].pk, "b": rows["key"].pk, "versus_token_id": IS}
        circuit = api.computed("/api/circuit/", run_jobs, step=0, size=1, **pair).json()
        assert circuit["curve"][0]["value"] > 0 > circuit["corrupted"]
    with subtests.test("whole answers"):
        assert steps["schema"][-1].token.endswith("}")
        for field in api.read(f"/api/traces/{rows['schema'].pk}/fields/")["fields"]:
            assert re.search(
                f"“{field['value']}” \\w+ {percent(field['logprob'])}", rows["schema"].description
            )
        route = f"/api/traces/{rows['outcomes'].pk}/outcomes/"
        outcomes = api.computed(route, run_jobs, steps=0, samples=32).json()
        says("outcomes", f"first choice is “{outcomes['answer']}”")
        says(
            "outcomes",
            *(f"{one['count']} say “{one['answer']}”" for one in outcomes["steps"][0]["groups"][:2]),
        )
        sources = api.computed(f"/api/traces/{rows['sources'].pk}/sources/", run_jobs).json()
        # A span that stands out leads by at least 3 nats.
        lifting = [[lift > 3 for lift in sentence["alone"]] for sentence in sources["sentences"]]
        assert lifting == [[False, True, False], [True, False, False], [False, False, False]]
    with subtests.test("the tour and the front page"):
        front = Client().get("/")
        tour = front.context["cards"][0].row
        items = api.read(f"/api/collections/{tour.pk}/")["items"]
        assert len(items) == len(seed.tour.STOPS) and not any(item["withheld"] for item in items)
        urls = [ability.url for ability in front.context["showcase"].abilities]
        assert {api.get(url).status_code for url in urls + [item["embed_url"] for item in items]} == {200}
        said = " ".join(row.description for row in rows.values())
        assert set(re.findall(r"\d+%", " ".join(item["caption"] for item in items))) <= set(
            re.findall(r"\d+%", said)
        )
        study = api.read(f"/api/studies/{seed.study.find().pk}/")
        alone, shown = study["variants"]
        assert f"{shown['correct']} of the {study['case_count']} right" in study["description"]
        assert alone["predicted_counts"]["positive"] == study["case_count"]
        assert any("%" in card.finding for card in front.context["cards"] if isinstance(card.row, Study))
        assert not front.context["showcase"].is_coming


def test_an_example_waits_for_its_model_and_none_is_downloaded_for_it(db, settings, downloaded):
    settings.HEATMAP_DEFAULT_MODEL = "pythia-70m"
    downloaded.clear()

    queue_examples()
    add_waiting_examples(SERVED)

    assert {row.model_label for row in TraceRow.objects.all()} == {"pythia-70m"}
    assert "Paris" not in example_rows()["fact"].description
    downloaded.add(CHAT_MODEL)
    add_waiting_examples(["pythia-70m"])
    assert "chat" not in example_rows()
    add_waiting_examples(SERVED)
    assert example_rows()["chat"].model_label == CHAT_MODEL


def test_the_tour_says_nothing_of_what_another_model_made(db, settings):
    settings.HEATMAP_DEFAULT_MODEL = "pythia-70m"
    queue_examples()
    add_waiting_examples([GPT2])
    for kind in (TraceRow, Study):
        kind.objects.update(status=Status.DONE)

    add_waiting_examples([GPT2])

    items = Collection.objects.get().items.exclude(trace=None)
    assert {item.trace.model_label for item in items} == {GPT2}
    assert "token" not in example_rows()["odd word"].example_url


def test_examples_that_the_operator_deleted_do_not_come_back(db):
    queue_examples()
    TraceRow.objects.all().delete()

    queue_examples()
    add_waiting_examples(SERVED)

    assert not TraceRow.objects.exists()


def test_examples_are_tried_again_after_a_first_start_without_the_model(db):
    queue_examples()
    count = TraceRow.objects.update(status=Status.FAILED)
    add_waiting_examples(SERVED)

    queue_examples()
    queue_examples()

    assert TraceRow.objects.count() == TraceRow.objects.unfinished().count() == count
    assert not Collection.objects.exists()


def test_a_site_from_1_0_keeps_its_examples_and_gains_the_new_ones(db):
    OneTimeTask.objects.create(name="examples queued")
    import_module("traces.migrations.0010_answer_keys_and_examples").record_each_example(apps, None)
    deleted, *kept = TITLES_IN_1_0
    columns = {"is_example": True, "client": "examples", "model_label": GPT2, "status": Status.DONE}
    old = [TraceRow.objects.create(title=title, **columns).pk for title in kept]

    queue_examples()
    queue_examples()

    rows = example_rows()
    assert [rows[name].pk for name in list(EXAMPLES)[1:7]] == old
    assert TraceRow.objects.count() == len(rows) and not TraceRow.objects.filter(title=deleted).exists()
    assert rows["bag ablated"].example_url == f"/compare/?a={old[-2]}&b={old[-1]}"
    assert all(row.description for row in rows.values()) and rows["steering"].status == Status.QUEUED
