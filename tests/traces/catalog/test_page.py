"""/models/, as the operator and as anyone else."""

import pytest
from django.contrib.auth.models import User
from django.test import Client

from tests.support.tiny_models import save_tiny_model
from traces.jobs.heartbeat import Heartbeat
from traces.models import AddedModel


def check(client, source, **fields):
    return client.post("/models/", {"source": source, **fields}, follow=True)


def confirm(client, checked, *aliases):
    fields = {"review": checked.context["review"]["id"], "alias": aliases}
    return client.post("/models/add/", fields, follow=True).text


def card(client, alias):
    return client.get("/models/").text.split(f'id="model-{alias}"')[1].split("</li>")[0]


def test_the_operator_sees_the_size_before_anything_is_added(operator, folder):
    save_tiny_model("llama", folder, intermediate_size=8192)
    size = f"{round((folder / 'model.safetensors').stat().st_size / 1e6)} MB"

    checked = check(operator, f'"{folder}" ')
    assert f"<dt>Size</dt><dd>{size}</dd>" in checked.text
    assert not AddedModel.objects.exists()

    assert "Added poems." in confirm(operator, checked, "poems")
    assert "That was added already" in confirm(operator, checked, "poems")
    assert size in card(operator, "poems")
    assert "Removed poems." in operator.post("/models/remove/", {"alias": "poems"}, follow=True).text
    assert not AddedModel.objects.exists()


def test_a_refusal_is_shown_beside_its_field_and_keeps_what_was_typed(operator, folder):
    refused = check(operator, folder, alias="gpt2")

    assert (refused.status_code, list(refused.context["form"].errors)) == (400, ["alias"])
    assert f'value="{folder}"' in refused.text


def test_a_name_that_was_taken_after_the_check_adds_none_of_a_servers_models(
    operator, models, folder, stand_in
):
    checked = check(operator, stand_in.url)
    models("add", folder, "--alias", "gpt2-2")

    assert "There is a model named gpt2-2 already" in confirm(operator, checked, "big", "gpt2-2")
    assert "Tick at least one" in confirm(operator, checked)
    assert "Added big." in confirm(operator, checked, "big")
    assert [row.alias for row in AddedModel.objects.all()] == ["gpt2-2", "big"]


@pytest.mark.parametrize("account", [None, {}, {"is_staff": True}])
def test_nobody_but_a_superuser_changes_a_model_or_sees_where_it_is(
    operator, models, folder, stand_in, account
):
    models("add", folder)
    models("add", stand_in.url)
    review = check(operator, folder, alias="again").context["review"]["id"]
    visitor = Client(REMOTE_ADDR="127.0.0.1")
    if account is not None:
        visitor.force_login(User.objects.create_user("ann", **account))

    fields = {"source": folder, "alias": "poems", "review": review}
    for path in ("/models/", "/models/add/", "/models/remove/"):
        assert visitor.post(path, fields).status_code == 403
    assert AddedModel.objects.count() == 4
    for path in (f"/models/?review={review}", "/models/cards/", "/api/models/", "/new/", "/status/"):
        text = visitor.get(path).text
        assert "poems" in text
        assert [place for place in ("secret-place", stand_in.address, "/srv/") if place in text] == []
    assert str(folder) in card(operator, "poems")


def test_a_card_says_which_views_passed_the_checks_at_load(api, models, worker, tmp_path):
    models("add", save_tiny_model("bloom", tmp_path / "bloom"))
    assert "pass the checks when it loads" in card(api.client, "bloom")

    api.submit(model="bloom")
    worker.run_waiting_jobs()

    assert "Shows candidates, the sampler, layers, activations" in card(api.client, "bloom")
    assert "It cannot show attention." in card(api.client, "bloom")


def test_a_card_shows_how_far_a_download_is(api):
    Heartbeat(["gpt2"], downloading=["gpt2"], downloaded_bytes=lambda: {"gpt2": 137_000_000}).publish()

    assert "137 MB of 548 MB" in card(api.client, "gpt2")
    assert 'value="137000000" max="548000000"' in card(api.client, "gpt2")
