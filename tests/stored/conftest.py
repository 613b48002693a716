import pytest

from tests.support.chat_stand_in import ChatStandIn
from traces import conf
from traces.models import AddedModel


@pytest.fixture
def move_added_model(monkeypatch):
    """Call it after an upgrade. The stored model's server is gone, so it returns a new one in its place."""
    monkeypatch.setattr(conf, "_added", ())
    with ChatStandIn() as server:

        def move():
            added = AddedModel.objects.get()
            added.entry["server"]["url"] = server.url
            added.save()
            conf.read_added_models()
            return server

        yield move
