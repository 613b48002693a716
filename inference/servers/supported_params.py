"""Fit a request to a server: defaults adapt, and a setting that it cannot honour is refused by name."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import msgspec

from inference.catalog import CatalogEntry
from inference.errors import InvalidInput
from inference.params import FIELDS, Params
from inference.plan import NO_SAMPLER
from inference.servers import PROTOCOLS
from inference.servers.connection import Connection
from inference.servers.protocol import Protocol, is_prefilled

# This site applies `stop` and the three limits on candidates itself.
ALWAYS_SUPPORTED = (
    *("prompt", "messages", "system_prompt", "tools", "use_chat_template", "model", "max_new_tokens"),
    *("stop", "min_k", "max_k", "mass_threshold", "response_format"),
)
ADAPTED_FIELDS = ("probes", "min_k", "max_k", "mass_threshold")
# For the text that is sent, in bytes. It is about 250,000 tokens, and the server has its own limit too.
MAX_PROMPT_BYTES = 2**20


def protocol_of(entry: CatalogEntry) -> type[Protocol]:
    assert entry.server is not None
    return PROTOCOLS[entry.server.kind]


def server_name(entry: CatalogEntry) -> str:
    """How a sentence about its server starts."""
    return f"The {protocol_of(entry).label} server behind {entry.alias}"


def connect(entry: CatalogEntry, silence_seconds: float) -> Protocol:
    """Its connection is not open yet."""
    assert entry.server is not None
    return protocol_of(entry)(Connection(entry.server, server_name(entry), silence_seconds))


def most_candidates(entry: CatalogEntry) -> int:
    most = protocol_of(entry).most_alternatives
    return min(most, (entry.server and entry.server.max_candidates) or most)


def fit(params: Params, entry: CatalogEntry, stated: Collection[str] = ()) -> Params:
    """The parameters as they will run. A field counts as stated if it is named or is not at its default."""
    most = min(most_candidates(entry), FIELDS["max_k"].default)
    adapted = {"probes": (), "max_k": most, "min_k": min(params.min_k, most), "mass_threshold": 1.0}
    unstated = [n for n in ADAPTED_FIELDS if n not in stated and getattr(params, n) == FIELDS[n].default]
    params = replace(
        params,
        model=entry.alias,
        use_chat_template=params.use_chat_template is not False,
        **{name: adapted[name] for name in unstated},  # type: ignore[arg-type]
    )
    if faults := {name: f"{server_name(entry)} {why}." for name, why in _unsupported(params, entry)}:
        raise InvalidInput.of_each(faults, mentions=["use_chat_template"])
    return replace(params, **NO_SAMPLER) if params.is_scoring else params


def prompt_bytes(params: Params) -> int:
    """The size of all the text that is sent."""
    return len(msgspec.json.encode([params.conversation, params.tools, params.continuation]))


def _unsupported(params: Params, entry: CatalogEntry) -> Iterator[tuple[str, str]]:
    protocol, most = protocol_of(entry), most_candidates(entry)
    yield from protocol.unsupported(params)
    honoured = {*ALWAYS_SUPPORTED, *protocol.sampling, *protocol.also_supports}
    for name, field in FIELDS.items():
        if name in honoured or getattr(params, name) == (() if name == "probes" else field.default):
            continue
        if field.rule.group == "internals":
            yield name, f"does not show the model's insides, so {name} needs a local model"
        elif name.startswith("continuation") and "continuation" not in honoured:
            yield name, f"cannot score a given text, so {name} needs a local model"
        else:
            yield name, f"cannot honour {name}; leave it out"
    bounds = {"min_k": most, "max_k": most, **protocol.maximum}
    for name, bound in bounds.items():
        if (value := getattr(params, name) or 0) > bound:
            yield name, f"takes a {name} of at most {bound}; found {value}"
    if params.response_format and params.tools and protocol.continues and not params.is_scoring:
        yield "response_format", "would rule out every tool call under response_format; leave out it or tools"
    if not params.conversation:
        yield "prompt", "needs a prompt"
    if (size := prompt_bytes(params)) > MAX_PROMPT_BYTES:
        yield "prompt", f"is sent at most {MAX_PROMPT_BYTES:,} bytes of text; found {size:,}"
    if not params.use_chat_template:
        if not protocol.continues:
            yield "use_chat_template", "takes only conversations, so use_chat_template cannot be false"
        for name in ("system_prompt", "tools", "chat_template_kwargs"):
            if getattr(params, name) is not None:
                yield name, f"needs use_chat_template for {name}"
    if is_prefilled(params) and not protocol.continues:
        last = params.name_of_message(len(params.conversation) - 1)
        yield "messages", f"would start a new reply instead of continuing {last}"
