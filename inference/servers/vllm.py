"""vLLM. `/tokenize` renders the prompt, and `/v1/completions` continues or scores those ids."""

import re
from collections.abc import AsyncIterator
from typing import Any

from msgspec import Struct

from inference.format.readers.response import Entry, ParsedResponse, id_label
from inference.format.readers.servers.openai_choices import READER
from inference.format.readers.spelling import bpe_letters, is_marker, sentencepiece
from inference.format.trace import Index, Token
from inference.servers.connection import Connection
from inference.servers.protocol import (
    Protocol,
    Start,
    chat_of,
    is_prefilled,
    omissions,
    openai_format,
    tokens_of,
)

# Put between tokens, so that one request spells many. No token holds it, and it cannot overlap itself.
SEPARATOR = "Zq7xj"


class Detokenized(Struct):
    prompt: str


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
    also_supports = ("chat_template_kwargs", "continuation")
    maximum = {"temperature": 2}
    takes_ids = True

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._separator: list[Token] = []
        # Each token's text, by the label that vLLM gives its id.
        self._texts: dict[str, str] = {}

    async def read_prompt(self, start: Start) -> None:
        params = start.params
        if not params.use_chat_template:
            start.prompt = await self._tokens({"prompt": params.prompt})
            return
        prefilled = is_prefilled(params)
        ending = {"continue_final_message": prefilled, "add_generation_prompt": not prefilled}
        chat = chat_of(params)
        for message in chat["messages"]:
            # This route reads only the newer name, and older releases only the other.
            if "reasoning_content" in message:
                message["reasoning"] = message["reasoning_content"]
        start.prompt = await self._tokens(chat | ending)
        start.warnings += omissions(params, "".join(token.text for token in start.prompt))

    async def tokenize(self, text: str) -> list[Token]:
        return await self._tokens({"prompt": text, "add_special_tokens": False})

    async def stream(self, start: Start) -> AsyncIterator[ParsedResponse]:
        asked = {"max_tokens": start.tokens_left, "logprobs": start.params.max_k, "stream": True}
        # Candidates come as a map. Keyed by their text, those that are spelled alike overwrite each other.
        asked["return_tokens_as_token_ids"] = True
        asked |= openai_format(start.params)
        async for piece in self._complete(start, self.settings(start.params) | asked):
            await self._spell_out(
                [one for step in piece.entries for one in (step, *(step.top_logprobs or ()))]
            )
            yield piece

    async def score(self, start: Start) -> ParsedResponse:
        """`prompt_logprobs` cannot be streamed, and comes only with at least one new token."""
        asked = {"max_tokens": 1, "prompt_logprobs": start.params.max_k}
        entries = [entry async for piece in self._complete(start, asked) for entry in piece.prompt_entries]
        return ParsedResponse(
            self.label, [start.params.continuation or ""], entries=entries[len(start.prompt) :]
        )

    async def _complete(self, start: Start, asked: dict[str, Any]) -> AsyncIterator[ParsedResponse]:
        body = asked | {"model": self.name, "prompt": start.ids, "return_token_ids": True}
        async for chunk in self.connection.stream(f"{self.connection.v1}/completions", body, READER.shape):
            for piece in READER.read(chunk):
                piece.may_echo = False
                yield piece

    async def _spell_out(self, entries: list[Entry]) -> None:
        """Give its id and its text to each entry that is labelled `token_id:N`."""
        labelled = [entry for entry in entries if re.fullmatch(r"token_id:[0-9]{1,15}", entry.token)]
        for entry in labelled:
            entry.id = int(entry.token.partition(":")[2])
        if new := list({entry.id: None for entry in labelled if entry.token not in self._texts}):
            self._texts |= zip(map(id_label, new), await self._detokenize(new), strict=True)
        for entry in labelled:
            entry.token = self._texts[entry.token]

    async def _detokenize(self, ids: list[int | None]) -> list[str]:
        self._separator = self._separator or await self.tokenize(SEPARATOR)
        between = [token.token_id for token in self._separator]
        # SentencePiece drops the space that starts a text, so the first separator is not relied on.
        joined = between * 2 + [one for token_id in ids for one in (token_id, *between)]
        text = (await self.call("detokenize", {"tokens": joined}, Detokenized)).prompt
        texts = text.split("".join(token.text for token in self._separator))[-len(ids) - 1 : -1]
        if len(texts) != len(ids):
            raise self.connection.failure("did not spell the tokens that it was sent", "server_bad_answer")
        return texts

    async def _tokens(self, body: dict[str, Any]) -> list[Token]:
        answer = await self.call("tokenize", body | {"return_token_strs": True}, Tokenized)
        # A special token may hold any letter: DeepSeek's have "▁", and its tokenizer is byte-level.
        is_sentencepiece = any(
            token.startswith("<0x") or ("▁" in token and not is_marker(token)) for token in answer.token_strs
        )
        spell = sentencepiece if is_sentencepiece else bpe_letters
        return tokens_of(answer.tokens, list(map(spell, answer.token_strs)))
