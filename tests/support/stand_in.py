"""A stand-in on loopback for OpenAI's chat route and vLLM's own, and for the ways in which a server fails.

Its "model" has one token for each character, and always writes `reply`.
"""

import json
import select
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "lab-secret-1234"
LOGPROB, OTHER_LOGPROB = -0.5, -2.0
# OpenAI answers 400 to an argument that it does not know.
OPENAI_ARGUMENTS = {
    "model",
    "messages",
    "tools",
    "response_format",
    "stream",
    "logprobs",
    "top_logprobs",
    "max_completion_tokens",
}
OPENAI_ARGUMENTS |= {"temperature", "top_p", "seed", "presence_penalty", "frequency_penalty", "logit_bias"}


class StandIn(ThreadingHTTPServer):
    """`faults` go to the next generations, one each: a status, or the name of a misbehaviour."""

    daemon_threads = True

    def __init__(self, handler=None):
        super().__init__(("127.0.0.1", 0), handler or Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}/v1"
        self.reply, self.faults, self.bodies, self.keys = "Hello there", [], [], []
        self.owner, self.finish, self.calls, self.tokenized = "lab", "stop", [], []
        # By token id: candidates that are listed after the usual two, and each one's text and logprob.
        self.extra_candidates = {}
        self.start_token = None
        self.hanging, self.hung_up, self.release = threading.Event(), threading.Event(), threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.release.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        names = ("/srv/models/big.gguf", "gpt2", "org/chat:8b")
        listed = [{"id": name, "owned_by": self.server.owner} for name in names]
        self.send_json(200, {"data": listed}) if self.path == "/v1/models" else self.send_json(404, {})

    def do_POST(self):
        body, server = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server
        if self.path == "/tokenize":
            return self.tokenize(body)
        if self.path == "/detokenize":
            return self.send_json(200, {"prompt": "".join(map(self.text_of, body["tokens"]))})
        server.bodies.append(body)
        server.keys.append(self.headers["Authorization"])
        fault = server.faults.pop(0) if server.faults else None
        is_chat = self.path == "/v1/chat/completions"
        if is_chat and (unknown := set(body) - OPENAI_ARGUMENTS):
            return self.send_json(400, {"error": {"message": f"Unrecognized request argument: {unknown}"}})
        if isinstance(fault, int):
            message = f"No luck at {server.url} with {KEY}, in /srv/models/big.gguf"
            return self.send_json(fault, {"error": {"message": message}})
        if fault == "listed error":
            return self.send_json(400, [{"error": {"code": 400, "message": 'Unknown name "seed"'}}])
        if fault == "not json":
            return self.send_json(200, None, b"<html>Sign in</html>")
        if "prompt_logprobs" in body:
            return self.score(body["prompt"])
        with suppress(ConnectionError):
            self.stream(body, fault, is_chat)
        return None

    def stream(self, body, fault, is_chat):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        reply = self.server.reply[: body.get("max_tokens")]
        for index, letter in enumerate(reply):
            if index == 3 and fault in ("hang", "cut", "error", "flood") and not self.misbehave(fault):
                return
            self.event(self.chunk(letter, is_chat, fault != "no logprobs", body))
        for piece in self.server.calls:
            self.event({"index": 0, "delta": {"tool_calls": [piece]}})
        finish = self.server.finish if reply == self.server.reply else "length"
        self.event({"index": 0, "finish_reason": finish, **({"delta": {}} if is_chat else {"text": ""})})
        self.wfile.write(b"data: [DONE]\n\n")

    def misbehave(self, fault):
        """Returns whether to go on."""
        if fault == "error":
            self.wfile.write(b'data: {"error": {"message": "The engine died"}}\n\n')
        while fault == "flood":
            self.wfile.write(b": " + b"x" * 2**20 + b"\n")
        if fault == "hang":
            self.server.hanging.set()
            while not self.server.release.is_set():
                if select.select([self.connection], [], [], 0.02)[0]:
                    return self.server.hung_up.set()
        return fault == "hang"

    def text_of(self, token_id):
        return self.server.extra_candidates.get(token_id, [chr(token_id)])[0]

    def chunk(self, letter, is_chat, has_logprobs, body):
        by_id = {ord(letter): LOGPROB, ord("~"): OTHER_LOGPROB}
        by_id |= {one: logprob for one, (_, logprob) in self.server.extra_candidates.items()}
        name = "token_id:{}".format if body.get("return_tokens_as_token_ids") else self.text_of
        listed = {name(one): logprob for one, logprob in by_id.items()}
        if not is_chat:
            logprobs = {"tokens": [name(ord(letter))], "token_logprobs": [LOGPROB], "top_logprobs": [listed]}
            return {"index": 0, "text": letter, "logprobs": logprobs, "token_ids": [ord(letter)]}
        top = [
            {"token": text, "logprob": value, "bytes": list(text.encode())} for text, value in listed.items()
        ]
        logprobs = {"content": [{**top[0], "top_logprobs": top}]} if has_logprobs else None
        return {"index": 0, "delta": {"content": letter}, "logprobs": logprobs, "finish_reason": None}

    def tokenize(self, body):
        self.server.tokenized.append(body)
        text = body.get("prompt") or "".join(f"{one['role']}:{one['content']}|" for one in body["messages"])
        if body.get("continue_final_message"):
            text = text.removesuffix("|")
        elif "messages" in body:
            text += "assistant:"
        spelled = [letter.replace(" ", "Ġ") for letter in text]
        ids = list(map(ord, text))
        if self.server.start_token and "messages" in body:
            ids, spelled = [0, *ids], [self.server.start_token, *spelled]
        self.send_json(200, {"count": len(ids), "tokens": ids, "token_strs": spelled})

    def score(self, ids):
        positions = [{one: {"logprob": -one / 100, "rank": 1, "decoded_token": chr(one)}} for one in ids[1:]]
        choice = {"index": 0, "text": "!", "finish_reason": "length", "prompt_token_ids": ids}
        self.send_json(200, {"id": "1", "choices": [choice | {"prompt_logprobs": [None, *positions]}]})

    def event(self, choice):
        chunk = {"id": "1", "model": "/srv/models/big.gguf", "choices": [choice]}
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

    def send_json(self, status, value, raw=None):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(raw or json.dumps(value).encode())

    def log_message(self, *_):
        pass
