"""A stand-in for Ollama 0.32, written from its source: it runs llama.cpp's server, and passes on less.

Its tokenizer has a token for each byte and each marker, and always adds `<s>`, which the template writes too.
"""

import json
import re

from tests.support.stand_in import LOGPROB, OTHER_LOGPROB, Handler, StandIn

START = "<s>"
LAST_PART_LOGPROB = -0.01
MARKER = re.compile(r"<\w+>")


def tokens_of(text):
    return re.findall(rb"<\w+>|.", text.encode(), re.DOTALL)


class OllamaStandIn(StandIn):
    """`loads` counts how often the model was loaded, and `read` has the tokens of each prompt."""

    def __init__(self):
        super().__init__(OllamaHandler)
        self.context, self.read, self.loads, self.shifts = 4096, [], 1, True


class OllamaHandler(Handler):
    def do_GET(self):
        loaded = {"name": "new:latest", "context_length": self.server.context}
        self.send_json(
            200, {"/api/version": {"version": "0.32.1"}, "/api/ps": {"models": [loaded]}}[self.path]
        )

    def do_POST(self):
        body, server = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server
        if self.path == "/api/show":
            tokens = ["<unk>", START] if body.get("verbose") else None
            known = {"tokenizer.ggml.bos_token_id": 1, "tokenizer.ggml.tokens": tokens}
            return self.send_json(200, {"model_info": known})
        if body.get("shift", True) != server.shifts:
            server.shifts, server.loads = not server.shifts, server.loads + 1
        if self.path == "/api/chat":
            text = START + "".join(f"{one['role']}:{one['content']}|" for one in body["messages"]) + "bot:"
            return self.send_json(200, {"_debug_info": {"rendered_template": text}})
        server.read.append([START.encode(), *tokens_of(body["prompt"])])
        chunks = list(self.generate(len(server.read[-1]), body["options"]["num_predict"]))
        if body.get("stream") is False:
            logprobs = [entry for chunk in chunks for entry in chunk.get("logprobs", ())]
            return self.send_json(200, chunks[-1] | {"logprobs": logprobs})
        self.send_response(200)
        self.send_header("Content-Type", "application/x-ndjson")
        self.end_headers()
        self.wfile.write("".join(f"{json.dumps(chunk)}\n" for chunk in chunks).encode())
        return None

    def generate(self, prompt_count, most):
        count, repeats, last = 0, 0, None
        for text in re.findall(r"<\w+>|.", self.server.reply):
            if (count := count + len(tokens_of(text))) > most:
                break
            repeats, last = (repeats + 1 if text == last else 0), text
            if repeats > 100:
                yield {"error": "prediction aborted, token repeat limit reached"}
                return
            if not MARKER.fullmatch(text):
                # A character's last byte is listed with no text.
                own, logprob = (text, LOGPROB) if text.isascii() else ("", LAST_PART_LOGPROB)
                listed = [{"token": own, "logprob": logprob}, {"token": "~", "logprob": OTHER_LOGPROB - 3}]
                entry = {"token": text, "logprob": logprob, "top_logprobs": listed}
                yield {"response": text, "done": False, "logprobs": [entry]}
        reason, count = ("stop", count + 1) if count < most else ("length", most)
        counts = {"prompt_eval_count": prompt_count, "eval_count": count}
        yield {"response": "", "done": True, "done_reason": reason, **counts}
