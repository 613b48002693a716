"""Adding and removing a model. A proposal is checked in full and stores nothing, so a refusal adds nothing.

These read paths and call addresses, and their messages may quote them. Only the operator may reach them.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import Q

from inference.catalog import ALIAS, CatalogEntry
from inference.catalog.entries import URL_RULE, Access, is_server_url
from inference.errors import InvalidInput, ModelUnavailable
from inference.hub.sources import inspect_source
from inference.servers.connection import ServerFailed
from inference.servers.listing import entries_of, list_models
from traces.conf import configured_models, read_added_models, site_catalog
from traces.errors import Conflict, NotFound
from traces.jobs import retry
from traces.models import AddedModel, Job


@dataclass(frozen=True)
class Proposal:
    """A model that can be added. The sizes are in bytes, and None for a model behind a server."""

    entry: CatalogEntry
    size_bytes: int | None = None
    # The part of its weights that is not on this machine yet.
    download_bytes: int | None = None
    memory_bytes: int | None = None


def is_address(source: str) -> bool:
    """A model's page on the hub is no server, and `inspect_source` says what to give instead."""
    return "://" in source and not re.match(r"https?://(huggingface|hf)\.co/", source)


def propose_local(source: str, alias: str | None = None, base: str | None = None) -> Proposal:
    """For a hub id, a folder, an adapter or a GGUF file."""
    _check_alias(alias)
    found = inspect_source(source, alias=alias, base=base, catalog=site_catalog())
    if alias is None and (twin := twin_of(found.entry)):
        message = f"This model is here already, as {twin}. To add it once more, give it another name."
        raise InvalidInput.of("source", message)
    entry = replace(found.entry, alias=alias or free_alias(found.entry.alias))
    return Proposal(entry, found.size_bytes, found.download_bytes, found.memory_bytes)


def propose_served(
    url: str,
    alias: str | None = None,
    *,
    name: str | None = None,
    api_key_env: str | None = None,
    access: Access | None = None,
) -> list[Proposal]:
    """Each model that the server lists and this site lacks, or only the one that the server calls `name`."""
    _check_alias(alias)
    entries = _listed_by(url.rstrip("/"), name, api_key_env)
    if alias is not None and len(entries) > 1:
        message = (
            f"This server has {len(entries)} models, and they cannot share one name. "
            "Leave the name out, or choose one model with the command's --name."
        )
        raise InvalidInput.of("alias", message)
    proposals: list[Proposal] = []
    for entry in entries:
        assert entry.server is not None
        # Each request with a key may cost money.
        whom = access or ("staff" if api_key_env else "anyone")
        if alias is not None or not twin_of(entry):
            chosen = alias or free_alias(entry.alias, [proposal.entry.alias for proposal in proposals])
            server = replace(entry.server, api_key_env=api_key_env, access=whom)
            proposals.append(Proposal(replace(entry, alias=chosen, server=server)))
    if not proposals:
        twins = ", ".join(str(twin_of(entry)) for entry in entries)
        raise InvalidInput.of("source", f"This server’s models are here already, as {twins}.")
    return proposals


def add(proposals: Sequence[Proposal]) -> None:
    """All of them, or none."""
    rows = [
        AddedModel(
            alias=p.entry.alias,
            entry=p.entry.to_data(),
            size_bytes=p.size_bytes,
            download_bytes=p.download_bytes,
        )
        for p in proposals
    ]
    read_added_models()
    for row in rows:
        _check_alias(row.alias)
    try:
        with transaction.atomic():
            AddedModel.objects.bulk_create(rows)
    except IntegrityError:
        raise InvalidInput.of("alias", "Another model has just taken this name. Choose another.") from None
    read_added_models()


def remove(alias: str) -> None:
    """Its traces and its files stay. Jobs for it fail, since no worker would take them again."""
    added = AddedModel.objects.filter(alias=alias)
    is_configured = alias in configured_models()
    if not added.exists():
        if is_configured:
            raise Conflict(
                f"{alias} is built in, or comes from the site’s settings, so it cannot be removed here."
            )
        raise NotFound(f"No model named {alias} has been added. It may have been removed already.")
    if alias == settings.HEATMAP_DEFAULT_MODEL and not is_configured:
        raise Conflict(f"{alias} is the site’s default model. Change HEATMAP_DEFAULT_MODEL first.")
    error = ModelUnavailable(f"The model {alias} was removed from this site before this had finished.")
    with transaction.atomic():
        added.delete()
        if not is_configured:
            for job in Job.objects.filter(Q(model=alias) | Q(second_model=alias)).select_for_update():
                retry.fail(job, error)
    read_added_models()


def twin_of(entry: CatalogEntry) -> str | None:
    """The alias under which the site offers these very weights, or this model of this server."""
    entries = site_catalog().entries.values()
    return next((other.alias for other in entries if _identity(other) == _identity(entry)), None)


def free_alias(wanted: str, also_taken: Collection[str] = ()) -> str:
    taken = {*site_catalog().entries, *also_taken}
    aliases = chain([wanted], (f"{wanted[:56]}-{number}" for number in count(2)))
    return next(alias for alias in aliases if alias not in taken)


def _identity(entry: CatalogEntry) -> object:
    if entry.server is not None:
        return entry.server.url.removesuffix("/v1"), entry.server.name
    return entry.path or entry.repository, entry.revision, entry.base and _identity(entry.base)


def _check_alias(alias: str | None) -> None:
    if alias is not None and not ALIAS.fullmatch(alias):
        message = "A name is up to 64 letters, digits, dots, dashes and underscores, such as my-model."
        raise InvalidInput.of("alias", message)
    if alias in site_catalog().entries:
        raise InvalidInput.of("alias", f"There is a model named {alias} already. Choose another name.")


def _listed_by(url: str, name: str | None, api_key_env: str | None) -> list[CatalogEntry]:
    if not is_server_url(url):
        raise InvalidInput.of("source", f"A server’s address must be {URL_RULE}.")
    try:
        models = list_models(url, "The server at this address", api_key_env)
    except ServerFailed as error:
        needs_key = error.code == "server_key" and api_key_env is None
        advice = " Add it with “heatmap models add ADDRESS --api-key-env VARIABLE”, or in the models file."
        raise InvalidInput.of("source", error.message + advice * needs_key) from None
    if name is not None and name not in models:
        raise InvalidInput.of("name", f"This server has no model named {name}. It has {', '.join(models)}.")
    return entries_of(url, models if name is None else {name: models[name]})
