"""llama.cpp's server. It renders and tokenizes the prompt, and `/completion` continues those ids.

Its chat route would do for a first answer, but its parsers hold back reasoning and tool calls.
"""

from collections.abc import AsyncIterator, Iterator
from typing import Annotated, Any
from urllib.parse import urlencode

from msgspec import Meta, Struct

from inference.format.readers.response import Entry, ParsedResponse
from inference.format.readers.servers.llamacpp import READER
from inference.format.trace import Index, Token
from inference.params import Params
from inference.servers.connection import Connection
from inference.servers.protocol import (
    CANNOT_CLOSE,
    Protocol,
    Start,
    bare_schema,
    chat_of,
    closes_reply,
    measured,
    omissions,
    tokens_of,
)

# How far down the candidates to look for a token that is only a part of a character.
DEEP_LIST = 4096
# It makes any token the likeliest. The probabilities that come back are from before the bias.
FORCING_BIAS = 1000


class Rendered(Struct):
    prompt: str


class Piece(Struct):
    id: Index
    piece: str | list[Annotated[int, Meta(ge=0, le=255)]]


class Tokenized(Struct):
    tokens: list[Piece]


class Detokenized(Struct):
    content: str


class GenerationSettings(Struct):
    params: dict[str, Any] = {}


class Properties(Struct):
    default_generation_settings: GenerationSettings


class LlamaCpp(Protocol):
    label = "llama.cpp"
    most_alternatives = 256
    sampling = {
        "temperature": "temperature",
        "top_p": "top_p",
        "sample_top_k": "top_k",
        "min_p": "min_p",
        "seed": "seed",
        "repetition_penalty": "repeat_penalty",
        "presence_penalty": "presence_penalty",
        "frequency_penalty": "frequency_penalty",
        "logit_bias": "logit_bias",
    }
    also_supports = ("chat_template_kwargs",)
    # The highest 32-bit seed stands for a random one.
    maximum = {"seed": 2**32 - 2}
    takes_ids = True

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._special_names: dict[int, str] = {}

    @classmethod
    def unsupported(cls, params: Params) -> Iterator[tuple[str, str]]:
        if closes_reply(params):
            yield "messages", f"{CANNOT_CLOSE}; end messages with the user's"

    async def defaults(self) -> dict[str, Any]:
        url = f"{self.connection.root}/props?{urlencode({'model': self.name})}"
        stated = (await self.connection.call(url, None, Properties)).default_generation_settings.params
        # It holds them in single precision, so 0.8 comes back as 0.800000011920929.
        numbers = {name: round(value, 6) for name, value in stated.items() if isinstance(value, int | float)}
        return {name: value for name, value in self.in_our_names(numbers).items() if name != "seed"}

    async def read_prompt(self, start: Start) -> None:
        text = start.params.prompt or ""
        if start.params.use_chat_template:
            text = (await self.call("apply-template", chat_of(start.params), Rendered)).prompt
            start.warnings += omissions(start.params, text)
        start.prompt = await self.tokenize(text, add_special=True)

    async def tokenize(self, text: str, add_special: bool = False) -> list[Token]:
        body = {"content": text, "add_special": add_special, "with_pieces": True}
        listed = (await self.call("tokenize", body, Tokenized)).tokens
        pieces = [one.piece.encode() if isinstance(one.piece, str) else bytes(one.piece) for one in listed]
        return tokens_of([one.id for one in listed], pieces)

    async def stream(self, start: Start) -> AsyncIterator[ParsedResponse]:
        """The order of the samplers, and how far back the penalties look, are left to the server."""
        body = self.settings(start.params) | {
            "model": self.name,
            "prompt": start.ids,
            "n_predict": start.tokens_left,
            "n_probs": start.params.max_k,
            "stream": True,
            **bare_schema(start.params, "json_schema"),
        }
        count = steps = 0
        async for chunk in self.connection.stream(f"{self.connection.root}/completion", body, READER.shape):
            for piece in READER.read(chunk):
                for entry in piece.entries:
                    await self._name_special_tokens(entry)
                if len(piece.entries) == 1 and (piece.token_count or 0) > count + 1:
                    # The id is only the last part's, so a branch must tokenize this text again.
                    piece.entries[0].id = None
                    start.merged.add(steps)
                steps += len(piece.entries)
                count, piece.token_count = piece.token_count or count, None
                yield piece

    async def candidates(self, start: Start) -> list[Entry]:
        listed = await self._listed_after(start.ids, start.params.max_k)
        for entry in listed[:1]:
            await self._name_special_tokens(entry)
        return listed

    async def logprobs_of(self, start: Start) -> list[float | None]:
        """It cannot score a text, so it is made to draw each token in turn. It caches what came before."""
        logprobs = []
        for place, token in enumerate(start.given, len(start.prompt)):
            ids = start.ids[:place]
            if token.bytes is None:
                found = await self._draw(ids, token.token_id, 1)
            else:
                found = await self._listed_after(ids, DEEP_LIST)
            logprobs.append(next((measured(entry) for entry in found if entry.id == token.token_id), None))
        return logprobs

    async def _listed_after(self, ids: list[int | None], count: int) -> list[Entry]:
        """It sends no candidates with a part of a character, so it is made to draw a letter."""
        drawn = await self._draw(ids, (await self.tokenize("a"))[-1].token_id, count)
        return [other for entry in drawn for other in entry.top_logprobs or () if measured(other) is not None]

    async def _draw(self, ids: list[int | None], token_id: int | None, count: int) -> list[Entry]:
        forcing = {"samplers": ["temperature"], "temperature": 0, "logit_bias": [[token_id, FORCING_BIAS]]}
        body = forcing | {"prompt": ids, "n_predict": 1, "n_probs": count}
        answer: Any = await self.call("completion", body, READER.shape)
        return [entry for piece in READER.read(answer) for entry in piece.entries]

    async def _name_special_tokens(self, chosen: Entry) -> None:
        """They come with their ids and no text."""
        names = self._special_names
        for entry in (chosen, *(chosen.top_logprobs or ())):
            if entry.id is not None and not entry.token and not entry.bytes:
                if entry.id not in names:
                    spelled = await self.call("detokenize", {"tokens": [entry.id]}, Detokenized)
                    names[entry.id] = spelled.content
                entry.token, entry.special = names[entry.id], True
