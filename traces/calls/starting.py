"""How to start recording: a key in one step, and the few lines of code that use it."""

import json
import secrets
import shlex
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

from django.conf import settings
from django.contrib.auth import login
from django.contrib.auth.models import User
from django.http import HttpRequest
from django.utils.crypto import get_random_string

from traces.access import servers
from traces.access.viewers import Viewer
from traces.accounts.attempts import count_sign_up
from traces.accounts.forms import TokenForm
from traces.conf import site_catalog
from traces.errors import Conflict, Forbidden
from traces.models import ApiToken

QUESTION = "The parcel came late and the lid was cracked. As JSON: my mood, and do I want a refund?"
MOOD = {
    "type": "object",
    "properties": {"mood": {"enum": ["glad", "sad", "cross"]}, "refund": {"type": "boolean"}},
    "required": ["mood", "refund"],
    "additionalProperties": False,
}
PYTHON = """\
from openai import OpenAI
client = OpenAI(base_url={base_url}, api_key={key})
schema = {schema}
reply = client.chat.completions.create(model={model}, messages={messages}, \
response_format={{"type": "json_schema", "json_schema": {{"name": "mood", "schema": schema}}}})
print(reply.choices[0].message.content)"""


@dataclass(frozen=True)
class Key:
    """With `password`, an account was opened for it. Neither secret can be read again."""

    user_id: int
    username: str
    secret: str
    password: str | None


def issue_key(request: HttpRequest) -> Key:
    """A visitor with no account gets one, as signing up would give, but with nothing to fill in."""
    password = None
    if not request.user.is_authenticated:
        if not settings.HEATMAP_SIGN_UP:
            raise Forbidden(f"Sign-up is closed here. For an account, ask {settings.HEATMAP_CONTACT}.")
        count_sign_up(request)
        password = get_random_string(16)
        login(request, User.objects.create_user(f"app-{secrets.token_hex(4)}", password=password))
    user = cast(User, request.user)
    form = TokenForm(user, {"name": "Calls"})
    if not form.is_valid():
        raise Conflict(f"{form.errors['name'][0]} They are listed under Account.")
    return Key(user.pk, user.username, ApiToken.objects.issue(user.pk, form.cleaned_data["name"]), password)


def starting_context(request: HttpRequest, viewer: Viewer, key: Key | None) -> dict[str, Any]:
    base_url, secret = request.build_absolute_uri("/v1"), key.secret if key else "YOUR_KEY"
    return {
        "key": key,
        "base_url": base_url,
        "may_get_key": request.user.is_authenticated or settings.HEATMAP_SIGN_UP,
        **snippets(base_url, secret, _first_model(viewer)),
    }


def snippets(base_url: str, key: str, model: str) -> dict[str, str]:
    messages = [{"role": "user", "content": QUESTION}]
    texts = {"base_url": base_url, "key": key, "model": model, "messages": messages}
    schema = json.dumps(MOOD).replace("false", "False")
    wanted = {"type": "json_schema", "json_schema": {"name": "mood", "schema": MOOD}}
    body = json.dumps({"model": model, "messages": messages, "response_format": wanted})
    headers = f"-H 'Authorization: Bearer {key}' -H 'Content-Type: application/json'"
    return {
        "python": PYTHON.format(schema=schema, **{name: json.dumps(text) for name, text in texts.items()}),
        "curl": f"curl {shlex.quote(f'{base_url}/chat/completions')} {headers} -d {shlex.quote(body)}",
    }


def _first_model(viewer: Viewer) -> str:
    """A model behind a server if the viewer may run one, since applications call those; or a local one."""
    catalog = site_catalog()
    for alias in catalog.server_aliases:
        with suppress(Forbidden):
            servers.require_access(viewer, catalog.get(alias))
            return alias
    return catalog.chat_model_for(catalog.default)
