"""vLLM. `/tokenize` renders the prompt, and `/v1/completions` continues or scores those ids."""

from collections.abc import AsyncIterator
from typing import Any

from msgspec import Struct

from inference.format.readers.draft import Draft
from inference.format.readers.servers.openai_choices import READER
from inference.format.readers.spelling import bpe_letters, sentencepiece
from inference.format.trace import Index, Token
from inference.servers.protocol import Protocol, Start, chat_of, is_prefilled, omissions, tokens_of


class Tokenized(Struct):
    tokens: list[Index]
    # As the vocabulary spells them, such as "Ġthe".
    token_strs: list[str]

    def __post_init__(self) -> None:
        if len(self.tokens) != len(self.token_strs):
            raise ValueError("Each id needs its spelling.")


class Vllm(Protocol):
    label = "vLLM"
    sampling = {
        "temperature": "temperature",
        "top_p": "top_p",
        "sample_top_k": "top_k",
        "min_p": "min_p",
        "seed": "seed",
        "repetition_penalty": "repetition_penalty",
        "presence_penalty": "presence_penalty",
        "frequency_penalty": "frequency_penalty",
        "logit_bias": "logit_bias",
    }
    also_honours = ("chat_template_kwargs", "continuation")
    takes_ids = True

    async def read_prompt(self, start: Start) -> None:
        params = start.params
        if not params.use_chat_template:
            start.prompt = await self._tokens({"prompt": params.prompt})
            return
        prefilled = is_prefilled(params)
        ending = {"continue_final_message": prefilled, "add_generation_prompt": not prefilled}
        start.prompt = await self._tokens(chat_of(params) | ending)
        start.warnings += omissions(params, "".join(token.text for token in start.prompt))

    async def tokenize(self, text: str) -> list[Token]:
        return await self._tokens({"prompt": text, "add_special_tokens": False})

    async def stream(self, start: Start) -> AsyncIterator[Draft]:
        asked = {"max_tokens": start.tokens_left, "logprobs": start.params.max_k, "stream": True}
        async for piece in self._complete(start, self.settings(start.params) | asked):
            yield piece

    async def score(self, start: Start) -> Draft:
        """`prompt_logprobs` cannot be streamed, and comes only with at least one new token."""
        asked = {"max_tokens": 1, "prompt_logprobs": start.params.max_k}
        entries = [entry async for piece in self._complete(start, asked) for entry in piece.prompt_entries]
        return Draft(self.label, [start.params.continuation or ""], entries=entries[len(start.prompt) :])

    async def _complete(self, start: Start, asked: dict[str, Any]) -> AsyncIterator[Draft]:
        body = asked | {"model": self.name, "prompt": start.ids, "return_token_ids": True}
        async for chunk in self.connection.stream(f"{self.connection.v1}/completions", body, READER.shape):
            for piece in READER.read(chunk):
                piece.may_echo = False
                yield piece

    async def _tokens(self, body: dict[str, Any]) -> list[Token]:
        answer = await self.call("tokenize", body | {"return_token_strs": True}, Tokenized)
        is_sentencepiece = any("▁" in token or token.startswith("<0x") for token in answer.token_strs)
        spell = sentencepiece if is_sentencepiece else bpe_letters
        return tokens_of(answer.tokens, list(map(spell, answer.token_strs)))
