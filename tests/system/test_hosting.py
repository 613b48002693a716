"""The site in an operator's hands: behind a unix socket, moved to PostgreSQL, and with that down."""

import http.client
import re
import socket
import subprocess
from contextlib import closing

import pytest

from tests.support.browsing import PASSWORD, FormClient
from tests.support.needs import ROOT
from tests.support.servers import Postgres
from tests.support.stack import MANAGE, Stack
from tests.system.cluster import QUICK_START


def test_behind_a_unix_socket_each_forwarded_address_has_its_own_limit(tmp_path):
    path = str(tmp_path / "web")

    def submit(address):
        with closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(path)
            headers = {"X-Forwarded-For": address, "Content-Type": "application/json"}
            connection.request("POST", "/api/traces/", '{"prompt": "Hello"}', headers)
            return connection.getresponse().status

    with closing(Stack(tmp_path, HEATMAP_RATE_LIMIT="1/min", **QUICK_START)) as stack:
        stack.run("migrate", check=True)
        stack.spawn("web", f"unix:{path}")
        stack.wait_until((tmp_path / "web").exists, "the socket")

        assert [submit(f"198.51.100.{n}") for n in (1, 2, 1)] == [202, 202, 429]


def documented_move(database_url):
    manual = (ROOT / "docs/deployment.md").read_text()
    script = re.search(r"## Moving from SQLite.*?```sh\n(.*?)```", manual, re.DOTALL)[1]
    return f'heatmap() {{ {" ".join(MANAGE)} "$@"; }}\n' + re.sub(r"postgres://\S+", database_url, script)


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    """A site that was used on SQLite and now runs on PostgreSQL, with what it answered before."""
    with closing(Postgres()) as postgres, Stack(tmp_path_factory.mktemp("move"), **QUICK_START) as site:
        user = FormClient(site)
        user.sign_up("mover")
        token = user.create_token()
        prompt = {"prompt": "Nul \0, line \u2028 and 猫", "max_new_tokens": 3, "visibility": "private"}
        private = site.wait_for(user.post_json("/api/traces/", prompt).json())
        public = site.make_trace(prompt="A quokka sat", max_new_tokens=3, visibility="public")
        branch = site.post(f"/api/traces/{public['id']}/branch/", {"step": 1, "token_id": 11}).json()
        routes = [f"/api/traces/{trace['id']}/" for trace in (private, public, site.wait_for(branch))]
        before = {route: user.get(route + "trace.json").json() for route in routes}
        site.stop()

        url = postgres.create_database("moved")
        subprocess.run(["sh", "-ec", documented_move(url)], env=site.environment, cwd=site.folder, check=True)
        site.environment["HEATMAP_DATABASE_URL"] = url
        site.start("--no-worker")
        site.postgres, site.user, site.token, site.before = postgres, user, token, before
        yield site


def test_the_documented_move_to_postgresql_keeps_traces_sessions_tokens_and_search(moved):
    assert all(len(document["steps"]) == 3 for document in moved.before.values())
    assert {route: moved.user.get(route + "trace.json").json() for route in moved.before} == moved.before
    assert moved.get(next(iter(moved.before))).status_code == 404
    mine = moved.get("/api/traces/?mine=true", headers={"Authorization": f"Bearer {moved.token}"})
    assert len(mine.json()["results"]) == len(moved.get("/api/traces/?q=quokka").json()["results"]) == 1
    returning = FormClient(moved)
    assert returning.submit("/account/sign-in/", username="mover", password=PASSWORD).status_code == 302
    # New rows must not be given the ids of those that were loaded.
    FormClient(moved).sign_up("newcomer")
    assert returning.create_token() != moved.token


def test_with_postgresql_down_a_signed_in_user_is_told_so_and_stays_signed_in(moved):
    user = moved.user
    form = user.open_form("/new/")
    moved.postgres.stop()
    try:
        pages = [user.get(path) for path in ("/", "/new/", "/account/", "/t/any/")]
        pages.append(user.send("/new/", form, prompt="Hello"))
        missing = user.get("/no-such-page/")
    finally:
        moved.postgres.start()

    for page in pages:
        assert (page.status_code, "The database cannot be reached" in page.text) == (503, True), page.url
    assert missing.status_code == 404
    assert "mover" in user.get("/account/").text
