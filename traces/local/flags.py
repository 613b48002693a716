"""A request as the flags of `heatmap trace`, in both directions. Each field of `Params` is a flag."""

import argparse
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from inference.errors import InvalidInput
from inference.fields import Field
from inference.format.ablation import read_ablations, spell_ablations
from inference.format.readers.records import read_json
from inference.params import FIELDS, PROBES, Params, params_as_request, parse_params
from inference.requests import Prefix, Request

NO_PROBES = "none"
_HELP = {
    "model": "An alias from the catalog, a hub id with an optional @revision, a folder, a GGUF file or a "
    "server's address. A hub id or a folder may be a LoRA adapter.",
    "probes": f"What to read inside the model: any of {','.join(PROBES)}, or {NO_PROBES}. "
    "Left out, all, unless the trace is long.",
    "messages": "A conversation in OpenAI's shape, in place of a prompt: a JSON list, or @file.json.",
    "stop": "End with the token that completes this text. Repeat the flag for several.",
    "logit_bias": 'Numbers from -100 to 100 to add to logits, by token id: {"198": -100}.',
    "response_format": 'Allow only JSON, as in OpenAI: {"type": "json_object"}, or @file.json with a schema.',
    "ablate": "What to switch off: h9.6 is a head, m3 an MLP, and h9.6@14 acts from position 14 on.",
}


def add_request_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", nargs="?", metavar="PROMPT", help="The same as --prompt.")
    groups = {
        name: parser.add_argument_group(name) for name in dict.fromkeys(f.rule.group for f in FIELDS.values())
    }
    for name, field in FIELDS.items():
        groups[field.rule.group].add_argument(_flag(name), help=_help(field), **_KINDS[field.rule.kind])
    for probe in PROBES:
        groups["internals"].add_argument(
            _flag(f"capture_{probe}"),
            dest="captured",
            action="append_const",
            const=probe,
            help="Read this probe, and of the others only those that are named too.",
        )
    exact = parser.add_argument_group("reproducing")
    exact.add_argument(
        "--json", type=_json(dict), help="Fields as the API takes them, for text that a shell cannot carry."
    )
    exact.add_argument(
        "--prefix",
        type=_json(Prefix),
        help="A branch's first tokens, by id. A trace's page writes it for you.",
    )


def read_request(options: Mapping[str, Any]) -> Request:
    fields = {name: options[name] for name in FIELDS if options[name] is not None}
    if options["text"] is not None:
        if "prompt" in fields:
            raise InvalidInput.of("prompt", "Give the prompt once: by itself, or after --prompt.")
        fields["prompt"] = options["text"]
    if options["captured"]:
        fields["probes"] = [*fields.get("probes", ()), *options["captured"]]
    prefix = options["prefix"]
    given_steps = len(prefix.step_ids) if prefix else 0
    return Request(parse_params((options["json"] or {}) | fields, given_steps=given_steps), prefix)


def write_flags(request: Request) -> list[str]:
    """The arguments that `read_request` reads back as this request."""
    fields = changed_fields(request)
    # A shell cannot pass NUL, and a terminal alters or hides other control characters when they are pasted.
    texts = {name: value for name, value in fields.items() if FIELDS[name].rule.kind in ("text", "strings")}
    odd = {name: value for name, value in texts.items() if not "".join(value).isprintable()}
    arguments = []
    for name, value in fields.items():
        if isinstance(value, bool):
            arguments.append(_flag(name if value else f"no_{name}"))
        elif name not in odd:
            for text in _spell(FIELDS[name], value, request.params):
                arguments += [f"{_flag(name)}={text}"] if text.startswith("-") else [_flag(name), text]
    if odd:
        arguments += ["--json", printable_json(odd)]
    if request.prefix is not None:
        arguments += ["--prefix", msgspec.json.encode(request.prefix).decode()]
    return arguments


def changed_fields(request: Request) -> dict[str, Any]:
    """The JSON body for its parameters, less what is at its default. Probes that it named stay named."""
    defaults = params_as_request(Params()) | ({"probes": None} if request.names_probes else {})
    return {
        name: value for name, value in params_as_request(request.params).items() if value != defaults[name]
    }


def printable_json(value: object) -> str:
    """JSON that keeps letters of every script readable, and escapes all that cannot be seen."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(letter if letter.isprintable() else json.dumps(letter)[1:-1] for letter in text)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _help(field: Field) -> str:
    has_plain_default = field.rule.kind in ("integer", "number") and field.default is not None
    return _HELP.get(field.name, field.rule.help) + (
        f" Default: {field.default}." if has_plain_default else ""
    )


def _spell(field: Field, value: Any, params: Params) -> list[str]:
    """The flag's argument, once for each time that the flag is given."""
    match field.rule.kind:
        case "ablations":
            return [spell_ablations(params.ablate)]
        case "json":
            return [printable_json(value)]
        case "strings":
            return list(value)
    return [(",".join(map(str, value)) or NO_PROBES) if isinstance(value, list) else str(value)]


def _probes(text: str) -> list[str]:
    return [] if text in ("", NO_PROBES) else [name.strip().replace("-", "_") for name in text.split(",")]


def _indices(text: str) -> list[int]:
    try:
        return [int(index) for index in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected whole numbers with commas between; found {text!r}"
        ) from None


def _ablations(text: str) -> list[Any]:
    if (ablations := read_ablations(text)) is None:
        raise argparse.ArgumentTypeError(f"expected a list such as h9.6,h9.9@14,m3; found {text!r}")
    return params_as_request(Params(ablate=ablations))["ablate"]


def _json(kind: Any) -> Callable[[str], Any]:
    """A reader of JSON, or of "@" and the name of a file that holds it."""

    def read(text: str) -> Any:
        try:
            if text.startswith("@"):
                return msgspec.convert(read_json(Path(text[1:]).expanduser().read_bytes()), kind)
            return msgspec.json.decode(text, type=kind)
        except (InvalidInput, ValueError, OSError, RecursionError) as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return read


_KINDS: dict[str, dict[str, Any]] = {
    "text": {"metavar": "TEXT"},
    "integer": {"type": int, "metavar": "N"},
    "number": {"type": float, "metavar": "X"},
    "boolean": {"action": argparse.BooleanOptionalAction},
    "probes": {"type": _probes, "metavar": "LIST"},
    "indices": {"type": _indices, "metavar": "N,N"},
    "json": {"type": _json(Any), "metavar": "JSON"},
    "strings": {"action": "append", "metavar": "TEXT"},
    "ablations": {"type": _ablations, "metavar": "LIST"},
}
