"""A stand-in with several models, and an account that calls it through the site."""

import pytest

from inference.servers import relaying
from tests.support.chat_stand_in import ChatStandIn
from tests.support.relay import account


@pytest.fixture
def server(use_models):
    relaying._working.clear()
    tables = {
        "lab": 'api_key_env = "LAB_KEY"\naccess = "accounts"\nname = "org/chat:8b"',
        "paid": 'api_key_env = "LAB_KEY"',
        "open": "",
        "capped": "daily_tokens = 5000",
        "llama": 'server = "llama.cpp"',
    }
    with ChatStandIn() as server:
        use_models(
            "".join(f'[models.{name}]\nurl = "{server.url}"\n{rest}\n' for name, rest in tables.items())
        )
        yield server


@pytest.fixture
def app(transactional_db, server):
    return account("ann")
