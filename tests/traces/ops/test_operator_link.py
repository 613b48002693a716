from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from traces.models import OperatorLink
from traces.models.operator_link import USERNAME
from traces.ops.operator_link import invitation

pytestmark = pytest.mark.django_db


def new_link():
    return invitation("http://testserver/").split()[-1]


def signs_in(secret):
    client = Client()
    status = client.post("/operator/", {"secret": secret}).status_code
    is_operator = "Add a model" in client.get("/models/").text
    assert status == (302 if is_operator else 403)
    return is_operator


def test_the_link_is_spent_by_one_post_and_not_by_opening_it():
    address, secret = new_link().split("#")
    assert address == "http://testserver/operator/"
    assert secret not in str(OperatorLink.objects.values())
    assert Client().get(address).status_code == 200

    assert [signs_in(one) for one in ("", secret[:-1], secret, secret)] == [False, False, True, False]


@pytest.mark.parametrize(("minutes", "works"), [(9.9, True), (10, False)])
def test_the_link_lasts_ten_minutes(monkeypatch, minutes, works):
    link, later = new_link(), timezone.now() + timedelta(minutes=minutes)
    monkeypatch.setattr(timezone, "now", lambda: later)
    assert signs_in(link) == works


def test_no_visitor_can_sign_up_as_the_operator_first():
    fields = {"username": USERNAME, "password1": "correct horse", "password2": "correct horse"}
    assert "username" in Client().post("/account/sign-up/", fields).context["form"].errors


def test_the_operator_has_no_password_and_stays_switched_off():
    assert signs_in(new_link())
    assert not User.objects.get().has_usable_password()

    User.objects.update(is_active=False)

    assert not signs_in(new_link())
