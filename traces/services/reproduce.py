"""The `curl` call and the terminal command that make a trace again, quoted for a POSIX shell."""

import shlex
from dataclasses import dataclass, replace

from django.conf import settings
from django.urls import reverse

from inference.catalog import BUILT_IN
from inference.format.trace import ModelRef
from inference.requests import Request
from traces import storage
from traces.conf import site_catalog
from traces.local.flags import changed_fields, printable_json, write_flags
from traces.models import TraceRow, Visibility
from traces.services.access.lookup import is_closed
from traces.services.replaying import cannot_rerun


@dataclass(frozen=True)
class Reproduction:
    curl: str
    command: str
    note: str | None


def reproduce(row: TraceRow, base_url: str) -> Reproduction | None:
    """None for an import that came without its request. `base_url` is the site's scheme and host."""
    parts = storage.load_parts(row, "request", "info")
    if (request := parts.get("request")) is None:
        return None
    info, notes = parts.get("info"), []
    is_branch = request.prefix is not None or request.reported is not None
    if not is_branch:
        path, body = reverse("api:traces"), changed_fields(request.params)
    else:
        path, body = reverse("api:rerun", args=[row.pk]), {}
        notes.append("This trace starts from tokens that were chosen by id, so the call reruns it from here.")
    curl = ["curl", base_url.rstrip("/") + path, "-H", "Content-Type: application/json"]
    # curl has none of the browser's cookies, so only a token makes a private copy the owner's.
    stays_private = is_closed(row) and (row.owner_id is not None or is_branch)
    if stays_private:
        body |= {"visibility": Visibility.PRIVATE.value}
    if stays_private or not settings.HEATMAP_ANONYMOUS_RUN:
        curl += ["-H", "Authorization: Bearer YOUR_TOKEN"]
        notes.append(
            "Replace YOUR_TOKEN with an API token from your account page, so that the copy is yours."
            + (" Signing in moves this trace to your account." if stays_private and not row.owner_id else "")
        )
    if is_closed(row) and not stays_private:
        notes.append("The call's copy is not private: anyone with its new link can open it.")
    if info is not None and info.server is not None:
        notes.append("The command needs this model in its own models file. A server may not repeat a seed.")
    elif info is not None and cannot_rerun(info):
        notes.append(
            "This site no longer has its model at that revision, so only the command gives the same trace."
        )
    portable = replace(request.params, model=_model_name(info.model) if info else request.params.model)
    command = ["heatmap", "trace", *write_flags(Request(portable, request.prefix)), "--out", "trace"]
    return Reproduction(
        shlex.join([*curl, "-d", printable_json(body)]),
        "" if request.reported else shlex.join(command),
        " ".join(notes) or None,
    )


def _model_name(model: ModelRef) -> str | None:
    """A name that means the same weights on another machine, where there is one."""
    if any(ModelRef(entry.alias, entry.repository, entry.revision) == model for entry in BUILT_IN):
        return model.alias
    entry = site_catalog().entries.get(model.alias or "")
    is_folder = entry is not None and entry.path is not None
    return model.alias if is_folder or not model.revision else f"{model.repository}@{model.revision}"
