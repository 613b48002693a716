"""The `costs` benchmark's cases about collections, traces, imports and the other routes."""

import gzip
import json
from collections.abc import Iterator
from typing import Any

from benchmarks.costly_case import Call, Case, get, made, post
from benchmarks.harness import PROMPT
from tests.support.schemas import format_of
from tests.support.stack import Stack, owner_headers

COLLECTIONS, TRACES, IMPORTS = "/api/collections/", "/api/traces/", "/api/imports/"
# The longest token that a file may hold, of the character that HTML spells longest.
LONG_TOKEN = '"' * 2000


def collection_of(url: str, caption: str, count: int = 500) -> dict[str, Any]:
    return {"title": "Costly", "items": [{"url": url, "caption": caption}] * count}


def chat_file(tokens: list[str], schema: dict[str, Any] | None = None) -> bytes:
    content = [{"token": token, "logprob": -1.0 - place % 7} for place, token in enumerate(tokens)]
    choice = {"message": {"content": "".join(tokens)}, "logprobs": {"content": content}}
    response = {"choices": [choice]}
    if schema is None:
        return json.dumps(response).encode()
    request = {"messages": [{"role": "user", "content": "JSON?"}], "response_format": format_of(schema)}
    return json.dumps({"request": request, "response": response}).encode()


def captions(site: Stack) -> Iterator[Call]:
    trace = site.make_trace(prompt=PROMPT, probes=[], visibility="public")
    url = f"/t/{trace['id']}/"
    links = f"[a]: https://example.org/{'é' * 900}\n\n" + "[a] " * 250
    yield post("captions: 50 that repeat a long link", 400, COLLECTIONS, collection_of(url, links, 50))
    quotes = ">" * 1000 + "a\n" * 450
    yield post("captions: 500 of nested quotes", 400, COLLECTIONS, collection_of(url, quotes, 400))
    yield post("captions: 500 of open brackets", 400, COLLECTIONS, collection_of(url, "[" * 1900))
    large = f"[a]: https://example.org/{'a' * 900}\n\n" + "[a] " * 12
    comparison = f"/compare/?a={trace['id']}&b={trace['id']}&view={'a' * 1000}"
    body = collection_of(comparison, large)
    yield post("collection: 500 comparisons with the largest captions", 201, COLLECTIONS, body)
    full = made(site, COLLECTIONS, body)
    yield get("collection: its page", 200, full["url"], headers=owner_headers(full))
    yield get("collection: its JSON", 200, f"{COLLECTIONS}{full['id']}/")


def edits(site: Stack) -> Iterator[Call]:
    def means(count: int, texts_of: Any) -> dict[str, Any]:
        listed = [{"op": "mean", "site": "mlp_out", "layer": 5, "texts": texts_of(i)} for i in range(count)]
        return {"prompt": PROMPT, "edits": listed}

    different = means(256, lambda i: [f"{i} {j}" for j in range(64)])
    yield post("trace: 256 edits of 64 different texts", 400, TRACES, different)
    steering = {"op": "add", "site": "mlp_out", "layer": 5, "strength": 1}
    shared = steering | {"plus": [[j] for j in range(32)], "minus": [[j] for j in range(32, 64)]}
    yield post(
        "trace: 256 edits of the same 64 texts", 202, TRACES, {"prompt": PROMPT, "edits": [shared] * 256}
    )
    longest = means(4, lambda i: [[i, j] * 32 for j in range(64)])
    yield post("trace: 256 different texts of 64 tokens", 202, TRACES, longest)


def long_jobs(site: Stack) -> Iterator[Call]:
    scored = {"prompt": "A", "continuation_token_ids": list(range(100, 2100))}
    yield post("trace: 2,000 tokens scored with all probes", 202, TRACES, scored)
    samples = {"prompt": PROMPT, "samples": 16, "max_new_tokens": 512, "logit_bias": {"0": -100}}
    yield post("batch: 16 samples of 512 tokens", 202, "/api/batches/", samples)
    parts = [{"layer": i % 6, "head": i // 6 % 8, "from_position": i // 48} for i in range(20_000)]
    ablated = {"prompts": [PROMPT] * 16, "max_new_tokens": 512, "ablate": parts}
    yield post("batch: 16 prompts with 20,000 ablations", 400, "/api/batches/", ablated)
    yield post(
        "batch: 16 prompts with 1,024 ablations", 202, "/api/batches/", ablated | {"ablate": parts[:1024]}
    )
    edit = {"op": "zero", "site": "mlp_out", "layer": 0, "positions": list(range(512))}
    edited = {"prompts": [PROMPT] * 16, "max_new_tokens": 512, "edits": [edit] * 256}
    yield post("batch: 16 prompts with 256 edits of 512 positions", 202, "/api/batches/", edited)


def questions(site: Stack) -> Iterator[Call]:
    trace = site.make_trace(prompt="A", continuation_token_ids=list(range(100, 2100)), probes=[])
    path = f"{TRACES}{trace['id']}/attention/?layer=0&head=0"
    site.wait_until(lambda: site.get(path).status_code == 200, "a head's matrix", pause=0.3)
    yield get("question: a head's matrix over 2,000 tokens", 200, path, is_download=True)
    text = {"text": " word" * 2040, "model": "pythia-70m", "layer": 0, "head": 0}
    yield post("/attention: a head's matrix over 2,040 tokens", 400, "/attention", text)
    yield post("/attention: the same over 1,500 tokens", 200, "/attention", text | {"text": " word" * 1499})
    yield post(
        "/trace: 2,040 tokens through the layers", 200, "/trace", text | {"token_indices": list(range(2040))}
    )


def large_bodies(site: Stack) -> Iterator[Call]:
    text, ids = "word " * 200_000, [1] * 340_000
    yield post("trace: a prompt of 1 MB", 400, TRACES, {"prompt": text})
    yield post("trace: 340,000 token ids", 400, TRACES, {"prompt_token_ids": ids})
    yield post("trace: 50,000 unknown fields", 400, TRACES, {f"prompt{i}": 0 for i in range(50_000)})
    yield post("trace: an unknown field with a name of 1 MB", 400, TRACES, {"p" * 10**6: 0})
    tools = [{"name": "f", "parameters": [[]] * 250_000}]
    yield post("trace: a tool with 250,000 lists", 400, TRACES, {"prompt": "a", "tools": tools})
    yield post("tokenize: 340,000 token ids", 200, "/api/tokenize/", {"prompt_token_ids": ids})
    yield post("tokenize: 1 MB of spaces", 400, "/api/tokenize/", {"prompt": " " * 10**6})
    yield post("/tokenize: a text of 1 MB", 400, "/tokenize", {"text": text, "model": "pythia-70m"})
    yield get("the densest QR code", 200, f"/qr.svg?path=/{'a' * 999}")
    yield get("the gallery's last page, searched for 12 words", 200, f"/?q={'a+' * 12}&page=100000")


def long_tokens(site: Stack) -> Iterator[Call]:
    file = b"\n".join([chat_file([LONG_TOKEN] * 64)] * 24)
    traces = made(site, IMPORTS, files={"file": file}, data={"visibility": "public"})["traces"]
    yield get("long tokens: a gallery of 24 such traces", 200, "/")
    yield get("long tokens: a link's picture", 200, f"{traces[0]['url']}card.png")
    full = made(site, COLLECTIONS, collection_of(f"/compare/?a={traces[0]['id']}&b={traces[1]['id']}", ""))
    yield get("long tokens: a collection of 500 comparisons", 200, full["url"])
    (long,) = made(site, IMPORTS, files={"file": chat_file([LONG_TOKEN] * 4000)})["traces"]
    yield get("long tokens: the page of 4,000 of them", 200, long["url"])
    yield get("long tokens: their comparison's page", 200, f"/compare/?a={long['id']}&b={long['id']}")


def imports(site: Stack) -> Iterator[Call]:
    bomb = gzip.compress(bytes(5 * 10**8), 1)
    yield post("import: a file that unpacks to 500 MB", 400, IMPORTS, files={"file": bomb})
    file = chat_file([f" word{number % 5000}" for number in range(249_000)])
    yield post("import: 249,000 tokens", 201, IMPORTS, files={"file": file})
    (trace,) = made(site, IMPORTS, files={"file": file})["traces"]
    yield get("import: its page", 200, trace["url"])
    yield get("import: its comparison's page", 200, f"/compare/?a={trace['id']}&b={trace['id']}")
    yield get("import: its detail", 200, f"{TRACES}{trace['id']}/")
    yield get("import: its steps", 200, f"{TRACES}{trace['id']}/steps/", is_download=True)


def largest_files(site: Stack) -> Iterator[Call]:
    """The slowest kind of file at the limit on size, and a ZIP file at the limits on traces and tokens."""
    listed = [{"token": f" word{number}", "logprob": -1.0 - number} for number in range(5)]
    choice = {
        "index": 0,
        "delta": {"content": " word0"},
        "logprobs": {"content": [listed[0] | {"top_logprobs": listed}]},
    }
    event = f"data: {json.dumps({'choices': [choice]})}\n\n".encode()
    yield post("import: a stream of 49 MB", 201, IMPORTS, files={"file": event * (49 * 10**6 // len(event))})
    browser = {"Sec-Fetch-Site": "same-origin", "Cookie": f"heatmap_browser={'z' * 32}"}
    file = b"\n".join([chat_file([f" word{number}" for number in range(249)])] * 1000)
    made(site, IMPORTS, files={"file": file}, headers=browser)
    path = "/account/traces.zip"
    yield get(
        "ZIP file: downloading 1,000 traces of 249 tokens", 200, path, is_download=True, headers=browser
    )
    zipped = site.request("GET", path, headers=browser, timeout=120).content
    yield post("ZIP file: importing it", 201, IMPORTS, files={"file": zipped})


def schemas(site: Stack) -> Iterator[Call]:
    def widest(name: int) -> dict[str, Any]:
        return {"type": "object", "properties": {f"{name} {key}": {} for key in range(990)}}

    wide = {"prompt": PROMPT, "response_format": format_of(widest(0))}
    yield post("schema: a trace under 990 properties", 202, TRACES, wide)
    file = b"\n".join(chat_file(["{", "}"], widest(name)) for name in range(300))
    yield post("schema: importing 300 answers, each under such a one", 201, IMPORTS, files={"file": file})

    def fields_of(tokens: list[str], schema: dict[str, Any]) -> str:
        (trace,) = made(site, IMPORTS, files={"file": chat_file(tokens, schema)})["traces"]
        return f"{TRACES}{trace['id']}/fields/"

    recursive = {"anyOf": [{"items": {"$ref": "#"}}] * 100}
    deep = ["[" * 40, *["1,"] * 9999, "1", "]" * 40]
    yield get("fields: 10,000, 40 deep in a recursive schema", 200, fields_of(deep, recursive))
    yield get("fields: a million empty lists", 400, fields_of(["[]" * 1000] * 1000, {}))


CASES: list[Case] = [
    captions,
    edits,
    long_jobs,
    questions,
    large_bodies,
    long_tokens,
    imports,
    largest_files,
    schemas,
]
