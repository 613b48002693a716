"""Paste a request: its body as the form's values, and a list of what could not be used.

The body is read as an import's request is. This adds what only a new run needs: this site's models and
limits, and what the request's own server would have done with the settings that it leaves out.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal

from django.core.exceptions import ValidationError

from inference.catalog import Catalog, CatalogEntry
from inference.errors import InvalidInput
from inference.fields import Integer, describe_value
from inference.format.readers.encoding import unfence
from inference.format.readers.limits import BadFile
from inference.format.readers.records import Skip, decode, split_values
from inference.format.readers.request import SETTING_NAMES, ParsedRequest, read_request
from inference.params import FIELDS, MAX_BATCH, MAX_NEW_TOKENS
from inference.params.conversation import JsonObject, Message
from inference.servers.defaults import stated_defaults
from traces.trace.shell_commands import JSON_START, Command, read_command

Api = Literal["OpenAI", "Ollama", "llama.cpp", "TGI", "this site"]

# Each API is known by its address or, in a body alone, by keys that only it has.
ADDRESSES: dict[Api, str] = {
    "this site": r"/api/traces/",
    "Ollama": r"/api/(generate|chat)/?$",
    "OpenAI": r"/v1/",
    "llama.cpp": r"/completions?/?$",
}
OWN_KEYS: dict[Api, set[str]] = {
    "this site": {
        "use_chat_template",
        "sample_top_k",
        "continuation",
        "continuation_token_ids",
    },
    "Ollama": {"options", "keep_alive", "raw", "think"},
    "llama.cpp": {"n_predict", "n_probs", "cache_prompt"},
    "TGI": {"inputs"},
}
# What each API does with a setting that a request leaves out, where this site would do otherwise.
DEFAULTS: dict[Api, dict[str, float]] = {
    "OpenAI": {"temperature": 1.0, "top_p": 1.0},
    "Ollama": {"temperature": 0.8, "top_p": 0.9, "sample_top_k": 40},
    "llama.cpp": {"temperature": 0.8, "top_p": 0.95, "sample_top_k": 40, "min_p": 0.05},
    "TGI": {"temperature": 1.0, "top_p": 1.0},
    "this site": {},
}
SERVER_APIS: dict[str, Api] = {"llama.cpp": "llama.cpp", "ollama": "Ollama"}
# These say how the answer is delivered, or what a trace does anyway.
NOT_NEEDED = frozenset(
    {"stream", "stream_options", "user", "store", "metadata", "keep_alive", "cache_prompt"}
    | {"title", "visibility"}
    | {"logprobs", "top_logprobs", "n_probs", "include", "responseLogprobs", "response_logprobs"}
    | {"details", "decoder_input_details", "top_n_tokens"}
    | {"return_logprob", "top_logprobs_num", "return_text_in_logprobs"}
)
PROMPT_KEYS = ("messages", "prompt", "input", "inputs", "contents", "sampling_params", "prompt_token_ids")
SCORED_KEYS = ("continuation", "continuation_token_ids")
SAMPLE_KEYS = ("n", "samples", "candidateCount", "candidate_count")
BY_TOKEN_ID = ("logit_bias", "prompt_token_ids", "continuation_token_ids")
MOST_NOTES = 20
# Of a log, this many lines are searched for a request.
MOST_VALUES = 1000
SAMPLES = Integer(minimum=1, maximum=MAX_BATCH)

_COMMAND = re.compile(r"(?i)\b(?:curl|wget|Invoke-WebRequest|Invoke-RestMethod|iwr|irm)\b")
# A browser's "Copy as fetch", and a request as it is sent.
_WRAPPED = re.compile(r'(?:await )?fetch\("([^"]*)", (.*)\);?|POST (\S+)[^\n]*\n(?:[^\n]+\n)*+\n(.*)', re.S)
_CODE = re.compile(r"\{\s*(?:'|\w+:)|[^{]*\w\(")


@dataclass
class Pasted:
    """`values` fill the form. Of them, `stated` names those that the request gave itself."""

    api: Api
    values: dict[str, Any] = field(default_factory=dict)
    stated: frozenset[str] = frozenset()
    unused: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def read_pasted(text: str, catalog: Catalog, chosen: str | None = None) -> Pasted:
    """`chosen` is the alias that the form has, which stands for a request that names no model."""
    command = _command(unfence(text.lstrip("\ufeff").encode(errors="replace")).decode().strip())
    body, *others = _bodies(command)
    pasted = Pasted(_api(command.address, body, catalog))
    pasted.unused += [
        f"{name} is the shell’s to fill in. It stands here as typed." for name in command.unknown
    ]
    pasted.unused += ["This holds several requests. Only the first was taken."] * bool(others)
    if pasted.api == "Ollama" and command.address:
        body = _without_misplaced_options(body, pasted)
    request = read_request(body)
    _fill_model(request, pasted, catalog)
    pasted.unused += request.warnings
    _fill_settings(request, pasted)
    _fill_prompt(
        request, pasted, catalog, closes_reply="input" in body or "api.openai.com" in command.address
    )
    _drop_foreign_ids(request, pasted)
    pasted.stated |= pasted.values.keys()
    _fill_defaults(
        pasted, catalog.entries.get(pasted.values.get("model", "") if request.model else chosen or "")
    )
    if pasted.unused[MOST_NOTES:]:
        pasted.unused[MOST_NOTES:] = [f"And {len(pasted.unused) - MOST_NOTES:,} more."]
    return pasted


def _command(text: str) -> Command:
    if not text:
        raise ValidationError("Paste the JSON body of a request, or a curl command that sends one.")
    if wrapped := _WRAPPED.fullmatch(text):
        return Command(wrapped[2] or wrapped[4] or "", wrapped[1] or wrapped[3] or "")
    if not JSON_START.match(text) and _COMMAND.search(text):
        return read_command(text)
    if _CODE.match(text):
        raise ValidationError(
            "This is a program’s code, not JSON. Paste the body that it sends, "
            "as json.dumps or JSON.stringify prints it."
        )
    return Command(text)


def _bodies(command: Command) -> list[JsonObject]:
    """The first request and, if there is one, a second."""
    try:
        bodies = list(islice(_requests_in_text(command.body), 2))
    except BadFile as error:
        hint = f" The shell would fill in {', '.join(command.unknown[:3])}." if command.unknown else ""
        raise ValidationError(error.message + hint) from None
    if not bodies:
        raise ValidationError(
            'This has neither "messages" nor "prompt", nor another API’s "input" or "contents", '
            "so it is not the body of a request. A response goes to Import."
        )
    return bodies


def _requests_in_text(text: str) -> Iterator[JsonObject]:
    for value in islice(split_values(text.encode()), MOST_VALUES):
        if isinstance(value, Skip):
            raise BadFile(value.reason + value.excerpt)
        found = decode(value.json, object, "The request")
        is_chat = isinstance(found, list) and any(isinstance(one, dict) and "role" in one for one in found)
        yield from _requests_in({"messages": found} if is_chat else found)


def _requests_in(value: Any) -> Iterator[JsonObject]:
    """A request may lie in a line of a batch or a log, or in a recording, there as a string."""
    if isinstance(value, dict) and any(
        value.get(key) and (key in ("contents", "sampling_params") or not isinstance(value[key], dict))
        for key in (*PROMPT_KEYS, *SCORED_KEYS)
    ):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _requests_in(inner)
    elif isinstance(value, str) and re.match(r'\{\s*"', value) and any(key in value for key in PROMPT_KEYS):
        yield from _requests_in_text(value)


def _api(address: str, body: JsonObject, catalog: Catalog) -> Api:
    by_address = (api for api, pattern in ADDRESSES.items() if re.search(pattern, address))
    by_keys = (api for api, keys in OWN_KEYS.items() if not keys.isdisjoint(body))
    entry = catalog.entries.get(_alias(body.get("model"), catalog) or "")
    is_ollamas = "prompt" in body and (
        "system" in body
        or re.fullmatch(r"[\w./-]+:[\w.-]+", str(body.get("model")))
        or (entry and entry.server and entry.server.kind == "ollama")
    )
    return next(by_address, None) or next(by_keys, None) or ("Ollama" if is_ollamas else "OpenAI")


def _without_misplaced_options(body: JsonObject, pasted: Pasted) -> JsonObject:
    misplaced = [
        name for ours, names in SETTING_NAMES.items() for name in names if name in body and ours != "tools"
    ]
    pasted.unused += [
        f'{name}: Ollama ignores it outside "options", so it was left out.' for name in misplaced
    ]
    return {name: value for name, value in body.items() if name not in misplaced}


def _alias(name: object, catalog: Catalog) -> str | None:
    for alias, entry in catalog.entries.items():
        known = (alias, entry.repository, entry.repository.rpartition("/")[2])
        if str(name).lower().removesuffix(":latest") in (
            one.lower().removesuffix(":latest") for one in known
        ):
            return alias
    return None


def _fill_model(request: ParsedRequest, pasted: Pasted, catalog: Catalog) -> None:
    if request.model and (alias := _alias(request.model, catalog)):
        pasted.values["model"] = alias
    elif request.model:
        name = describe_value(request.model)
        pasted.unused.append(f"model: this site has no {name}. Choose one of its own below.")


def _fill_settings(request: ParsedRequest, pasted: Pasted) -> None:
    settings, unread = dict(request.settings), dict(request.unread)
    pasted.stated = frozenset(settings)
    if (length := settings.get("max_new_tokens") or 0) > MAX_NEW_TOKENS:
        pasted.unused.append(
            f"The request allows {length} tokens; {MAX_NEW_TOKENS} is the most, and was taken."
        )
        settings["max_new_tokens"] = MAX_NEW_TOKENS
    # TGI takes the likeliest token unless a setting asks for sampling.
    is_sampled = unread.pop("do_sample", pasted.api != "TGI") or (
        pasted.api == "TGI" and settings.keys() & {"temperature", "top_p", "sample_top_k"}
    )
    if not is_sampled:
        settings["temperature"] = 0.0
    if skipped := [name for name in unread if name in NOT_NEEDED]:
        pasted.remarks.append(f"Not needed here: {', '.join(skipped)}.")
    for name, value in (unread | settings).items():
        try:
            if value is not None and name not in NOT_NEEDED and (name, value) != ("tool_choice", "auto"):
                pasted.values |= _field(name, value, request)
        except InvalidInput as error:
            pasted.unused.append(error.message)


def _field(name: str, value: Any, request: ParsedRequest) -> dict[str, Any]:
    if name in SAMPLE_KEYS:
        return {"samples": SAMPLES.parse(name, value)}
    if name == "prompt" and request.messages:
        raise InvalidInput("prompt: the messages take its place.")
    if name in ("prompt", "input_ids") and isinstance(value, list):
        if not all(isinstance(one, int) for one in value):
            raise InvalidInput(f"{name} lists several prompts. Paste one, or run them all as a study.")
        return {"prompt_token_ids": FIELDS["prompt_token_ids"].rule.parse(name, value)}
    if name not in FIELDS:
        raise InvalidInput(f"{describe_value(name)}: this site has no such setting.")
    return {name: FIELDS[name].rule.parse(name, value)}


def _fill_prompt(request: ParsedRequest, pasted: Pasted, catalog: Catalog, *, closes_reply: bool) -> None:
    values = pasted.values
    if request.messages:
        values["messages"] = list(request.messages)
        if request.messages[-1].role == "assistant" and request.messages[-1].content:
            if closes_reply:
                values["messages"].append(Message("assistant", ""))
            else:
                pasted.remarks.append(
                    "The model continues the assistant’s last message. "
                    "For a new reply, as OpenAI would write, add an empty message from the assistant."
                )
        return
    values |= {name: text for name in ("prompt", "system_prompt") if (text := getattr(request, name))}
    if "use_chat_template" not in values and pasted.api != "this site" and request.prompt:
        # A completion's prompt is the very text that the model reads, but Ollama puts it in the template.
        values["use_chat_template"] = pasted.api == "Ollama" or "system_prompt" in values
        if not values["use_chat_template"]:
            pasted.remarks.append("The prompt is read as plain text, with no chat template.")
    if pasted.api == "Ollama" and "model" in values and catalog.get(values["model"]).is_base:
        values.pop("use_chat_template", None)


def _drop_foreign_ids(request: ParsedRequest, pasted: Pasted) -> None:
    """Token ids mean other tokens to another model."""
    if "model" in pasted.values or (pasted.api == "this site" and not request.model):
        return
    for name in BY_TOKEN_ID:
        if pasted.values.pop(name, None):
            owner = (
                describe_value(request.model) if request.model else "a model that the request does not name"
            )
            pasted.unused.append(f"{name}: its token ids are those of {owner}, so it was left out.")


def unstated_settings(api: Api, entry: CatalogEntry | None) -> tuple[dict[str, float], str]:
    """What a request to this API runs with where it states nothing, and whose defaults those are.

    A model behind a server gets that server's, whichever of its routes the request was for.
    """
    if not (entry and entry.server and (own := SERVER_APIS.get(entry.server.kind))) or api == "this site":
        return DEFAULTS[api], api
    told = stated_defaults(entry)
    # Ollama's copy of OpenAI's route puts OpenAI's defaults over the model's own.
    copied = DEFAULTS[api] if (own, api) == ("Ollama", "OpenAI") else {}
    return DEFAULTS[own] | told | copied, f"the server behind {entry.alias}" if told else own


def _fill_defaults(pasted: Pasted, entry: CatalogEntry | None) -> None:
    defaults, whose = unstated_settings(pasted.api, entry)
    unstated = {name: value for name, value in defaults.items() if name not in pasted.stated}
    pasted.values |= unstated
    if unstated:
        listed = ", ".join(f"{FIELDS[name].rule.label.lower()} {value:g}" for name, value in unstated.items())
        pasted.remarks.append(f"Not stated, so set as {whose} does by default: {listed}.")
