"""llama.cpp's server. It renders and tokenizes the prompt, and `/completion` continues those ids.

Its chat route would do for a first answer, but its parsers hold back reasoning and tool calls.
"""

from collections.abc import AsyncIterator
from typing import Annotated

from msgspec import Meta, Struct

from inference.format.readers.draft import Draft, Entry
from inference.format.readers.servers.llamacpp import READER
from inference.format.trace import Index, Token
from inference.servers.protocol import Protocol, Start, chat_of, omissions, tokens_of

# This site's order. Left out, temperature comes last, and further samplers may be on.
SAMPLERS = ["penalties", "temperature", "top_k", "top_p", "min_p"]
MERGED = (
    "llama.cpp merges the tokens that are parts of one character. "
    "Such a step has the numbers of its last part only, so the text is less likely than it looks."
)


class Rendered(Struct):
    prompt: str


class Piece(Struct):
    id: Index
    piece: str | list[Annotated[int, Meta(ge=0, le=255)]]


class Tokenized(Struct):
    tokens: list[Piece]


class Detokenized(Struct):
    content: str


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
    also_honours = ("chat_template_kwargs",)
    # The highest 32-bit seed stands for a random one.
    maximum = {"seed": 2**32 - 2}
    takes_ids = True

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

    async def stream(self, start: Start) -> AsyncIterator[Draft]:
        body = self.settings(start.params) | {
            "model": self.name,
            "prompt": start.ids,
            "n_predict": start.tokens_left,
            "n_probs": start.params.max_k,
            "samplers": SAMPLERS,
            "repeat_last_n": len(start.ids) + start.tokens_left,
            "stream": True,
        }
        names: dict[int, str] = {}
        count = 0
        async for chunk in self.connection.stream(f"{self.connection.root}/completion", body, READER.shape):
            for piece in READER.read(chunk):
                for entry in piece.entries:
                    await self._name_special_tokens(entry, names)
                if len(piece.entries) == 1 and (piece.token_count or 0) > count + 1:
                    # The id is only the last part's, so a branch must tokenize this text again.
                    piece.entries[0].id = None
                    piece.warnings.append(MERGED)
                count, piece.token_count = piece.token_count or count, None
                yield piece

    async def _name_special_tokens(self, chosen: Entry, names: dict[int, str]) -> None:
        """They come with their ids and no text."""
        for entry in (chosen, *(chosen.top_logprobs or ())):
            if entry.id is not None and not entry.token and not entry.bytes:
                if entry.id not in names:
                    spelled = await self.call("detokenize", {"tokens": [entry.id]}, Detokenized)
                    names[entry.id] = spelled.content
                entry.token, entry.special = names[entry.id], True
