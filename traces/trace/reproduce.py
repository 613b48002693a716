"""The `curl` call and the terminal command that make a trace again, quoted for a POSIX shell."""

import shlex
from dataclasses import dataclass, replace
from datetime import timedelta
from urllib.parse import urlencode

from django.conf import settings
from django.core import signing
from django.urls import reverse

from inference.catalog import BUILT_IN
from inference.fields import Text, declare
from inference.format.trace import ModelRef
from inference.hub.files import local_files
from inference.requests import Request
from traces import storage
from traces.access.lookup import is_closed
from traces.access.viewers import Viewer
from traces.conf import site_catalog
from traces.errors import Forbidden
from traces.local.flags import changed_fields, printable_json, write_flags
from traces.models import TraceRow, Visibility
from traces.trace.replaying import cannot_rerun

GRANT_LIFETIME = timedelta(days=7)
_SIGNER = signing.TimestampSigner(salt="heatmap.reproduce", sep=".")


@dataclass(frozen=True)
class GrantQuery:
    grant: str | None = declare(
        Text("From Reproduce on a private trace: the new trace belongs to the browser that owns that one."),
        None,
    )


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
        path, body = reverse("api:traces"), changed_fields(request)
    else:
        path, body = reverse("api:rerun", args=[row.pk]), {}
        notes.append("This trace starts from tokens that were chosen by id, so the call reruns it from here.")
    headers = ["Content-Type: application/json"]
    # curl has none of the browser's cookies, so the call must say in another way whose its copy is.
    needs_token = not settings.HEATMAP_ANONYMOUS_RUN or (is_closed(row) and row.owner_id is not None)
    if needs_token:
        headers.append("Authorization: Bearer YOUR_TOKEN")
        notes.append(
            "Replace YOUR_TOKEN with an API token from your account page, so that the copy is yours."
        )
    if is_closed(row):
        body |= {"visibility": Visibility.PRIVATE.value}
        if row.browser_hash:
            path += f"?{urlencode({'grant': _SIGNER.sign(row.pk)})}"
            notes.append(
                "The copy is private, and opens where this trace does. The call acts for you for "
                f"{GRANT_LIFETIME.days} days, so keep it to yourself."
            )
        elif row.owner_id is None:
            headers += ["X-Manage-Key: YOUR_KEY"] * is_branch
            notes += ["Replace YOUR_KEY with this trace's manage key."] * is_branch
            notes.append("The copy is private. Open it with the manage_key in the call's answer.")
    curl = ["curl", base_url.rstrip("/") + path, *(word for header in headers for word in ("-H", header))]
    if info is not None and info.server is not None:
        notes.append("The command needs this model in its own models file. A server may not repeat a seed.")
    elif info is not None and cannot_rerun(info):
        notes.append(
            "This site no longer has its model at that revision, so only the command gives the same trace."
        )
    portable = replace(request.params, model=_model_name(info.model) if info else request.params.model)
    flags = write_flags(Request(portable, request.prefix, names_probes=request.names_probes))
    command = ["heatmap", "trace", *flags, "--out", "trace"]
    return Reproduction(
        shlex.join([*curl, "-d", printable_json(body)]),
        "" if request.reported else shlex.join(command),
        " ".join(notes) or None,
    )


def with_grant(viewer: Viewer, grant: str | None, *, rerun_of: str | None = None) -> Viewer:
    """The viewer as the browser that owns the grant's trace: only to make a trace, or to rerun that one."""
    if grant is None:
        return viewer
    try:
        trace_id = _SIGNER.unsign(grant, GRANT_LIFETIME)
    except signing.BadSignature:
        trace_id = None
    row = TraceRow.objects.filter(pk=trace_id).exclude(browser_hash="").first()
    if row is None or rerun_of not in (None, row.pk):
        message = "This call is no longer valid. Copy it again from Reproduce, on the trace's page."
        raise Forbidden(message, code="not_owner")
    return replace(viewer, browser=row.browser_hash)


def _model_name(model: ModelRef) -> str | None:
    """A name that means the same weights on another machine, where there is one."""
    if any(ModelRef(entry.alias, entry.repository, entry.revision) == model for entry in BUILT_IN):
        return model.alias
    entry = site_catalog().entries.get(model.alias or "")
    # An adapter's revision covers its base's too, so it is no commit of its own repository.
    is_folder = entry is not None and entry.path is not None
    is_adapter = entry is not None and (files := local_files(entry)) and len(files.repositories) > 1
    return (
        model.alias
        if is_folder or is_adapter or not model.revision
        else f"{model.repository}@{model.revision}"
    )
