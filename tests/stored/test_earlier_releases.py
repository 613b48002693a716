"""What a release has stored or exported must open in every later one. Never change its folder."""

import base64
import io
import json
import math
from pathlib import Path

import numpy as np
import pytest
from django.core.management import call_command
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor

from inference.format.readers import read_file
from tests.stored.surface import http_surface, python_surface
from tests.stored.write import MANAGE_KEY_FILE, QUESTIONS
from tests.support.visitor import Visitor, route
from traces.access.viewers import Viewer
from traces.imports.service import import_file
from traces.jobs.answer_cache import computed_answers
from traces.models import Collection, Job, Study, TraceRow
from traces.models.secret import digest
from traces.trace.reproduce import reproduce

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/rows.jsonl"))
each_release = pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
FINDINGS = sorted(Path(__file__).parent.glob("*-findings"))
each_findings = pytest.mark.parametrize("folder", FINDINGS, ids=lambda folder: folder.name)


def first_state_that_holds(rows):
    """The first migration whose tables have all of these rows' columns, and its models."""
    loader = MigrationExecutor(connection).loader
    (latest,) = loader.graph.leaf_nodes("traces")
    for node in (node for node in loader.graph.forwards_plan(latest) if node[0] == "traces"):
        apps = loader.project_state(node).apps
        columns = {m._meta.label_lower: {field.name for field in m._meta.fields} for m in apps.get_models()}
        if all(set(row["fields"]) <= columns.get(row["model"], set()) for row in rows):
            return node, apps
    pytest.fail("No migration has the columns of this release.")


def supplement(folder, name):
    return folder.with_name(f"{folder.name}-supplement") / name


def upgrade_from(dump):
    rows = [json.loads(line) for line in dump.read_text().splitlines()]
    node, apps = first_state_that_holds(rows)
    MigrationExecutor(connection).migrate([node])
    try:
        with transaction.atomic():
            for row in rows:
                model = apps.get_model(row["model"])
                fields = {model._meta.get_field(name): value for name, value in row["fields"].items()}
                model.objects.create(pk=row["pk"], **{f.attname: f.to_python(v) for f, v in fields.items()})
    finally:
        # The command, since it also puts the search index back on a table that was rebuilt.
        call_command("migrate", verbosity=0)


def assert_is_the_cat(row, folder):
    """It has its numbers, its exports and its kept answers, with no worker."""
    api, trace = Visitor(), {"id": row.pk}
    assert api.detail(trace)["text"] == " floor, and"
    assert api.steps(trace)[0]["logprob"] == pytest.approx(-2.5719, abs=1e-3)
    assert "--temperature 0" in reproduce(row, "https://example.org").command
    exported = json.loads(api.get(route(trace, "trace.json")).getvalue())
    kept = json.loads((folder / "trace.json").read_text())
    for ours, theirs in zip(exported["steps"], kept["steps"], strict=True):
        assert ours["raw"]["entropy"] == theirs["raw"]["entropy"]
        assert (ours["attention"], ours["activations"]) == (theirs["attention"], theirs["activations"])
    attention, paths, shares = (api.read(route(trace, question)) for question in QUESTIONS)
    assert attention["matrix"][3][2] > 0.9
    assert set(paths["trajectories"]) == {"1", "4"} and len(shares["heads"]) == 12


def test_there_is_a_release_to_check():
    assert RELEASES[0].name == "1.0.0"
    assert FINDINGS[0].name == "1.1.0-findings"


@each_release
def test_a_database_opens_after_an_upgrade(folder, transactional_db):
    upgrade_from(folder / "rows.jsonl")
    rows = {row.title: row for row in TraceRow.objects.all()}
    cat, branch = ({"id": rows[title].pk} for title in ("The cat", "A branch"))
    owner = Visitor.holding({"manage_key": (folder / MANAGE_KEY_FILE).read_text()})

    assert_is_the_cat(rows["The cat"], folder)
    assert owner.detail(cat)["is_owner"]
    assert owner.detail(branch)["parent"] == {"id": cat["id"], "step": 1}
    assert owner.detail(branch)["text"].startswith(" floor 😊")
    assert [found["id"] for found in owner.read("/api/traces/", q="floor")["results"]] == [cat["id"]]
    assert len(rows) == 3
    for row in rows.values():
        for page in ("", "card.png", "offline.html"):
            assert owner.get(row.get_absolute_url() + page).status_code == 200


@each_release
def test_an_archive_imports(folder, db):
    (created,) = import_file(Viewer.operator(), (folder / "archive.json.gz").read_bytes()).copies
    assert_is_the_cat(created.row, folder)


@each_release
@pytest.mark.parametrize("name", ["trace.json", "trace.csv"])
def test_an_export_imports(folder, name):
    contents = read_file((folder / name).read_bytes())
    assert contents.traces[0].trace.info.text == " floor, and"


def assert_has_the_ablated_answers(row, folder):
    kept = json.loads(supplement(folder, "ablated-answers.json").read_text())
    page = Visitor().get(f"{row.get_absolute_url()}offline.html").getvalue().decode()
    assert len(kept) == 5
    for question, answer in kept.items():
        assert answer.items() <= Visitor().read(route({"id": row.pk}, question)).items()
    for key in ("attention/?head=11&layer=4", "attribution/?token=3&versus_token_id=3290"):
        assert key in page
    assert not Job.objects.exists()


@each_release
def test_an_ablated_traces_kept_answers_are_found_after_an_upgrade(folder, transactional_db):
    upgrade_from(supplement(folder, "ablated-rows.jsonl"))
    intact, ablated = (TraceRow.objects.get(title=title) for title in ("Intact", "Ablated"))
    sidecar = Visitor().get(route({"id": ablated.pk}, "sidecars/0.npz"))
    assert np.load(io.BytesIO(sidecar.getvalue()))["layer_11_attention_weights"].shape == (12, 5)
    assert len(Visitor().read("/api/compare/activations.json", a=intact.pk, b=ablated.pk)["steps"]) == 1
    assert_has_the_ablated_answers(ablated, folder)


@each_release
def test_an_ablated_archive_brings_its_answers(folder, db):
    archive = supplement(folder, "ablated-archive.json.gz").read_bytes()
    (created,) = import_file(Viewer.operator(), archive).copies
    assert_has_the_ablated_answers(created.row, folder)


def as_far_as(kept, now):
    """`now` without the fields that were added since `kept`."""
    if isinstance(kept, dict) and isinstance(now, dict):
        return {name: as_far_as(kept[name], now[name]) for name in kept if name in now}
    if isinstance(kept, list) and isinstance(now, list) and len(kept) == len(now):
        return list(map(as_far_as, kept, now))
    return pytest.approx(now) if isinstance(now, float) else now


@each_findings
def test_conversations_causes_studies_and_collections_open_after_an_upgrade(folder, transactional_db):
    upgrade_from(folder / "findings.jsonl")
    if is_1_1 := folder.name == "1.1.0-findings":
        # That release gave everyone all of a study's columns. Now only its owner gets them.
        Study.objects.update(manage_key_hash=digest("key"))
    for path, kept in json.loads((folder / "answers.json").read_text()).items():
        if is_1_1 and path.startswith("/api/studies/") and "is_owner" in kept:
            kept["is_owner"] = True
            if kept["cannot_average"]:
                # A sentence for people, which has been reworded.
                del kept["cannot_average"]
            # These two are worked out from the rows, by other methods since. The next test holds them.
            for figures in (*kept["variants"], *kept["comparisons"]):
                figures.pop("mean_perplexity" if "name" in figures else "difference_interval")
        assert kept == as_far_as(kept, Visitor.holding({"manage_key": "key"}).read(path)), path
    # Its two studies have the same cases, which are now stored once.
    assert len(set(Study.objects.values_list("case_table"))) == 1
    assert [model.objects.count() for model in (TraceRow, Study, Collection)] == [6, 2, 1]
    for row in (*TraceRow.objects.all(), *Study.objects.all(), *Collection.objects.all()):
        for page in ("", "card.png"):
            assert Visitor().get(row.get_absolute_url() + page).status_code == 200


def test_a_stored_study_gets_its_reliability_plot(transactional_db):
    upgrade_from(FINDINGS[0] / "findings.jsonl")
    path = f"/api/studies/{Study.objects.get(title='Who gets the drink?').pk}/"
    rows = Visitor().read(f"{path}rows/", variant=0)["results"]
    # With two labels, the winner's share is the sigmoid of its lead.
    shares = [1 / (1 + math.exp(-abs(row["margin"]))) for row in rows]
    assert [row["probability"] for row in rows] == pytest.approx(shares)
    assert Visitor().read(path)["variants"][0]["reliability"]["mean_probability"] == pytest.approx(
        sum(shares) / 2
    )


def test_a_stored_study_gives_the_corrected_figures(transactional_db, tmp_path):
    dumped = [json.loads(line) for line in (FINDINGS[0] / "findings.jsonl").read_text().splitlines()]
    results = [one["fields"] for one in dumped if one["model"] == "traces.studyresult"]
    rows = [json.loads(base64.b64decode(result["row"])) for result in results]
    # As that release stored a case whose wrong option was empty.
    wrong = {"predicted": "wrong", "correct": False, "margin": -1.0}
    rows[0] |= wrong | {
        "logprobs": {"right": -3.0, "wrong": -2.0},
        "spellings": {"right": " Mary", "wrong": " "},
    }
    results[0] |= wrong | {"row": base64.b64encode(json.dumps(rows[0]).encode()).decode()}
    (tmp_path / "dump.jsonl").write_text("\n".join(map(json.dumps, dumped)))
    upgrade_from(tmp_path / "dump.jsonl")

    labelled, generated = (f"/api/studies/{results[place]['study']}/" for place in (0, -1))
    detail, first = Visitor().read(labelled), Visitor().read(f"{labelled}rows/")["results"][0]
    assert (first["predicted"], first["logprobs"]) == ("right", {"right": -3.0, "wrong": None})
    assert (detail["variants"][0]["accuracy"], detail["variants"][0]["accuracy_per_byte"]) == (1, 1)
    (pair,) = detail["comparisons"]
    assert pair["p_value"] == 0.5 and pair["difference_interval"][0] < 0 < pair["difference_interval"][1]
    logprobs = [token["logprob"] for row in rows for token in row["tokens"] or ()]
    pooled = math.exp(-sum(logprobs) / len(logprobs))
    assert Visitor().read(generated)["variants"][0]["mean_perplexity"] == pytest.approx(pooled, rel=1e-5)


@each_findings
@pytest.mark.parametrize(("name", "field"), [("chat", "messages"), ("edited", "edits")])
def test_an_archive_brings_its_conversation_or_edits_and_its_causes(folder, name, field, db):
    (created,) = import_file(Viewer.operator(), (folder / f"{name}-archive.json.gz").read_bytes()).copies
    trace = {"id": created.row.pk}
    influence = Visitor().read(route(trace, "influence/?step=0&by=word"))
    kept = json.loads((folder / "answers.json").read_text()).values()
    assert len(Visitor().detail(trace)["params"][field]) == 4
    assert any(answer == as_far_as(answer, influence) for answer in kept)
    assert influence["spans"][-1]["support"] is not None


def test_an_influence_that_was_kept_with_no_support_gains_it_with_no_worker(transactional_db):
    upgrade_from(FINDINGS[0] / "findings.jsonl")
    paths = [path for path in json.loads((FINDINGS[0] / "answers.json").read_text()) if "influence" in path]
    starts = set()
    for path in paths:
        api, trace = Visitor(), {"id": path.split("/")[3]}
        logprobs = [token["logprob"] for token in api.read(route(trace, "parts/prompt_tokens/"))]
        spans = api.read(path)["spans"]
        for span in spans:
            starts.add(span["start"])
            if span["start"] == 0:
                assert span["support"] is None
            else:
                p = math.exp(sum(logprobs[span["start"] : span["end"]]))
                exact = -math.log(p + (1 - p) * math.exp(-span["effect"]))
                assert span["support"] == pytest.approx(exact, abs=1e-5)
        last = f'"support":{spans[-1]["support"]}'.encode()
        assert last in api.get(f"/t/{trace['id']}/offline.html").getvalue()
    assert {0, 1} <= starts


def broken_calls(released, now):
    """The arguments that a released call would now get wrong: gone, moved, changed, or new and required."""
    by_place = [argument for argument in released if argument.startswith("positional")]
    moved = [old for old, new in zip(by_place, [*now, *[None] * len(by_place)], strict=False) if old != new]
    required = [new for new in now if new not in released and "=" not in new and not new.startswith("var_")]
    return sorted({*moved, *required, *set(released) - set(now)})


# Changed defaults with which every earlier call still works.
NEW_DEFAULTS = {
    # A higher limit takes all that the lower one did.
    "positional_or_keyword max_tokens=2048": "positional_or_keyword max_tokens=8192",
    # Both mean no edits.
    "positional_or_keyword edits=...": "positional_or_keyword edits=[]",
}


@each_release
def test_every_public_python_name_keeps_its_arguments_and_fields(folder):
    now = python_surface()
    for name, released in json.loads(supplement(folder, "surface.json").read_text())["python"].items():
        assert set(released["members"]) <= set(now[name]["members"]), name
        assert released["bases"] == now[name]["bases"], name
        for call, arguments in released["calls"].items():
            arguments = [NEW_DEFAULTS.get(argument, argument) for argument in arguments]
            assert broken_calls(arguments, now[name]["calls"][call]) == [], f"{name} {call}"


@pytest.mark.parametrize(
    ("now", "broken"),
    [
        (["positional a", "positional b=1", "positional c=2"], []),
        (["positional b=1", "positional a"], ["positional a", "positional b=1"]),
        (["positional a", "positional b=2"], ["positional b=1"]),
        (["positional a", "positional b=1", "keyword_only c"], ["keyword_only c"]),
    ],
)
def test_a_changed_signature_is_noticed(now, broken):
    assert broken_calls(["positional a", "positional b=1"], now) == broken


@each_release
def test_every_route_keeps_its_parameters_and_fields(folder, db):
    now = http_surface(Visitor().read("/api/schema/"))
    for name, released in json.loads(supplement(folder, "surface.json").read_text())["http"].items():
        for part, fields in released.items():
            assert set(fields.split()) <= set(now[name][part].split()), f"{name} {part}"


@pytest.mark.parametrize("release", ["1.0.0", "1.1.0"])
def test_an_upgrade_tells_an_archives_answers_from_those_computed_here(release, transactional_db, tmp_path):
    """Later releases store which is which."""
    dump = Path(__file__).parent / release / "rows.jsonl"
    rows = [json.loads(line) for line in dump.read_text().splitlines()]
    first, *others = (row for row in rows if row["model"] == "traces.answer")
    next(row for row in rows if row["pk"] == first["fields"]["trace"])["fields"]["is_imported"] = True
    is_marked = first["fields"].pop("is_computed", False)
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))

    upgrade_from(tmp_path / "rows.jsonl")

    assert {answer.id for answer in computed_answers()} == {row["pk"] for row in others if is_marked}
