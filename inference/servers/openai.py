"""OpenAI's chat completions, and any server that copies them. Only what OpenAI documents is sent."""

from collections.abc import AsyncIterator

from inference.format.readers.response import ParsedResponse
from inference.format.readers.servers.openai_choices import READER
from inference.servers.protocol import Protocol, Start, chat_of, openai_format


class OpenAI(Protocol):
    label = "OpenAI-compatible"
    sampling = {
        name: name
        for name in ("temperature", "top_p", "seed", "presence_penalty", "frequency_penalty", "logit_bias")
    }
    maximum = {"temperature": 2}
    continues = False

    async def stream(self, start: Start) -> AsyncIterator[ParsedResponse]:
        # Some compatible servers refuse a penalty that they lack, even at 0.
        settings = {name: v for name, v in self.settings(start.params).items() if v or "penalty" not in name}
        body = settings | chat_of(start.params) | openai_format(start.params)
        body |= {"model": self.name, "max_completion_tokens": start.tokens_left, "stream": True}
        body |= {"logprobs": True, "top_logprobs": start.params.max_k}
        url = f"{self.connection.v1}/chat/completions"
        async for chunk in self.connection.stream(url, body, READER.shape):
            for piece in READER.read(chunk):
                yield piece
