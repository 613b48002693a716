import pytest

from inference.catalog import Catalog, Server
from inference.errors import HeatmapError, InvalidInput
from tests.support.servers import free_port
from traces.conf import LISTING_VARIABLE, site_catalog

URL = 'url = "http://127.0.0.1:8080/v1"'


def load(tmp_path, text):
    (tmp_path / "models.toml").write_bytes(text.encode())
    return Catalog.load(tmp_path / "models.toml")


def test_a_key_makes_a_model_the_staffs_unless_the_file_says_otherwise(tmp_path):
    catalog = load(tmp_path, f'[models.a]\n{URL}\n[models.b]\n{URL}\napi_key_env = "K"\nname = "/m/x.gguf"')
    assert catalog.get("a").server == Server("http://127.0.0.1:8080/v1", "a", "openai", None, "anyone")
    assert (catalog.get("b").server.access, catalog.get("b").repository) == ("staff", "x.gguf")
    assert "8080" not in repr(catalog)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('server = "tgi"', "server must be one of llama.cpp, ollama, vllm, sglang, openai"),
        ('access = "all"', "access must be one of staff, accounts, anyone"),
        ("daily_tokens = 0", "daily_tokens must be a whole number above 0"),
        ('daily_tokens = "many"', "daily_tokens must be a whole number above 0"),
        ("max_candidates = 0", "max_candidates must be a whole number above 0"),
        ('send_seed = "no"', "send_seed must be true or false"),
        ('api_key_env = "sk-secret"', "not the key itself"),
        ('api_key = "sk-secret"', "found api_key"),
        ('revision = "main"', "found revision"),
        ("name = 7", "must be a string"),
        ("name = qwen", "cannot be read"),
    ],
)
def test_a_mistake_names_its_line(tmp_path, line, cause, newline):
    text = f"# Ours\n[models.a]\n{URL}\n\n[models.lab]\n{URL}\n{line}\ndescription = 'x'\n"
    with pytest.raises(InvalidInput, match=cause) as refusal:
        load(tmp_path, text.replace("\n", newline))
    assert "line 7" in refusal.value.message
    assert "secret" not in refusal.value.message


@pytest.mark.parametrize(
    "url", ["localhost:8080", "ftp://a/v1", "http://me:secret@a/v1", "http://a/?key=secret"]
)
def test_an_address_that_is_not_plain_http_is_refused_and_not_repeated(tmp_path, url):
    with pytest.raises(InvalidInput, match="line 2: url must be an http or https address") as refusal:
        load(tmp_path, f'[models.lab]\nurl = "{url}"')
    assert url not in refusal.value.message


def test_a_servers_list_comes_first_and_replaces_no_local_model(settings, stand_in, monkeypatch):
    monkeypatch.setenv(LISTING_VARIABLE, "{}")
    settings.HEATMAP_SERVER_URL = stand_in.url
    catalog = site_catalog()
    assert list(catalog.entries)[:4] == ["big", "gpt2-2", "org-chat-8b", "gpt2"]
    assert catalog.get("org-chat-8b").server == Server(stand_in.url, "org/chat:8b", "openai")
    assert catalog.get("gpt2").server is None


def test_a_server_that_cannot_list_its_models_stops_the_start(settings):
    settings.HEATMAP_SERVER_URL = f"http://127.0.0.1:{free_port()}/v1"
    with pytest.raises(HeatmapError, match="HEATMAP_SERVER_URL names cannot be reached"):
        site_catalog()
