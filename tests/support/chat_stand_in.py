"""The stand-in as an application meets it: any argument, several choices, usage, and whole answers too."""

import json
from contextlib import suppress

from tests.support.stand_in import KEY, Handler, StandIn

PROMPT_TOKENS = 7


class ChatStandIn(StandIn):
    """`refuses` gives a body's status, or None. The letters at the places in `held` come with a later one."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(ChatHandler)
        self.refuses, self.held = lambda body: None, set()


class ChatHandler(Handler):
    disable_nagle_algorithm = True

    def do_POST(self):
        body, server = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server
        server.bodies.append(body)
        server.keys.append(self.headers["Authorization"])
        fault = server.faults.pop(0) if server.faults else None
        if status := server.refuses(body):
            return self.send_json(status, {"error": {"message": f"Not all of these: {', '.join(body)}"}})
        if isinstance(fault, int):
            message = f"No luck at {server.url} with {KEY}, in /srv/models/big.gguf"
            return self.send_json(fault, {"error": {"message": message}})
        choices = range(body.get("n", 1))
        usage = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": len(server.reply) * len(choices)}
        chunks = [self.chunk(letter, True, body.get("logprobs"), body) for letter in server.reply]
        with suppress(ConnectionError):
            if body.get("stream"):
                return self.send_stream(body, fault, chunks, choices, usage)
            if fault and not self.misbehave(fault):
                return None
            entries = [chunk["logprobs"]["content"][0] for chunk in chunks if chunk["logprobs"]]
            message = {"role": "assistant", "content": server.reply, "tool_calls": server.calls or None}
            choice = {"message": message, "finish_reason": server.finish}
            choice["logprobs"] = {"content": entries} if entries else None
            listed = [choice | {"index": index} for index in choices]
            self.send_json(
                200, {"id": "1", "model": "/srv/models/big.gguf", "choices": listed, "usage": usage}
            )
        return None

    def send_stream(self, body, fault, chunks, choices, usage):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        text = ""
        for place, chunk in enumerate(chunks):
            if place == 3 and fault and not self.misbehave(fault):
                return
            text += chunk["delta"]["content"]
            if place not in self.server.held:
                for index in choices:
                    self.event(chunk | {"index": index, "delta": {"content": text}})
                text = ""
        for index in choices:
            for piece in self.server.calls:
                self.event({"index": index, "delta": {"tool_calls": [piece]}})
            self.event({"index": index, "delta": {}, "finish_reason": self.server.finish})
        if body.get("stream_options") == {"include_usage": True}:
            self.wfile.write(f"data: {json.dumps({'choices': [], 'usage': usage})}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")
