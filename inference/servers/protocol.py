"""What a kind of server can do, and the calls that it must provide."""

from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, TypeVar

import msgspec

from inference.format.readers.alignment import running_texts
from inference.format.readers.invalid_logprobs import NOT_MEASURED
from inference.format.readers.response import Entry, ParsedResponse
from inference.format.readers.spelling import is_marker, piece_of
from inference.format.trace import Basis, Choice, Token
from inference.params import Params
from inference.params.conversation import Message, function_of
from inference.params.response_format import schema_of
from inference.servers.connection import Connection

T = TypeVar("T")
JSON_TYPES = ["object", "array", "string", "number", "boolean", "null"]
CANNOT_CLOSE = "would continue the assistant's last message, and cannot start a new reply after it"


@dataclass
class Start:
    """All that the model reads before it draws a token. `prompt` is empty if the server does not give it."""

    params: Params
    prompt: list[Token] = field(default_factory=list)
    # The steps that a branch begins with, and the candidates for each.
    given: list[Token] = field(default_factory=list)
    candidates: list[Choice] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # `raw` where the server is known to apply the temperature to its numbers.
    basis: Basis = "reported"
    # The prompt's text, from a server that renders it and does not give its tokens.
    rendered: str | None = None
    # Found during the answer: which of its steps may be several tokens with the numbers of only the last,
    # and how many tokens the server drew and left out of it.
    merged: set[int] = field(default_factory=set)
    lost_tokens: int = 0

    @property
    def ids(self) -> list[int | None]:
        return [token.token_id for token in self.prompt + self.given]

    @property
    def tokens_left(self) -> int:
        return self.params.max_new_tokens - len(self.given)


class Protocol:
    label: ClassVar[str]
    most_alternatives: ClassVar[int] = 20
    # The sampling fields that it honours, each with its own name for it.
    sampling: ClassVar[Mapping[str, str]]
    # The other fields that it honours, beyond those that all servers do.
    also_supports: ClassVar[tuple[str, ...]] = ()
    # Its bounds, where they are lower than a field's own.
    maximum: ClassVar[Mapping[str, float]] = {}
    # Whether it goes on from any text. Without that there is no branch, prefill or plain prompt.
    continues: ClassVar[bool] = True
    # Whether it tokenizes on request, and takes token ids as a prompt.
    takes_ids: ClassVar[bool] = False

    def __init__(self, connection: Connection) -> None:
        self.connection, self.name = connection, connection.server.name

    @classmethod
    def unsupported(cls, params: Params) -> Iterator[tuple[str, str]]:
        """Each field that it honours but not with this value, and the reason."""
        return iter(())

    async def defaults(self) -> dict[str, Any]:
        """The sampling settings that it says it uses where a request states none."""
        return {}

    async def read_prompt(self, start: Start) -> None:
        """Called first. With `takes_ids` it fills in `start.prompt`, and is skipped if that is known."""

    async def tokenize(self, text: str) -> list[Token]:
        """With no start token. Needed with `takes_ids`."""
        raise NotImplementedError

    async def spell(self, text: str) -> list[Token]:
        """The tokens that spell exactly `text` after other text."""
        tokens = await self.tokenize(text)
        if "".join(token.text for token in tokens) != text:
            # SentencePiece puts a space before a text, so it is read after a line break instead.
            lead = await self.tokenize("\n")
            tokens = (await self.tokenize(f"\n{text}"))[len(lead) :]
        if not tokens or "".join(token.text for token in tokens) != text:
            raise self.connection.failure("has no tokens that spell the given text exactly", "server_refused")
        return tokens

    async def count_tokens(self, start: Start) -> int:
        """How many it reads for the prompt and the given steps. Needed if it continues only by text."""
        raise NotImplementedError

    def stream(self, start: Start) -> AsyncIterator[ParsedResponse]:
        """The pieces of the answer. Stop strings are not sent, since servers drop the tokens that match."""
        raise NotImplementedError

    async def score(self, start: Start) -> ParsedResponse:
        """The numbers of the given steps. Needed if it honours `continuation`."""
        raise NotImplementedError

    async def candidates(self, start: Start) -> list[Entry]:
        """The likeliest tokens to follow the given steps. Empty if it lists none."""
        params = replace(start.params, max_new_tokens=len(start.given) + 1)
        pieces = [piece async for piece in self.stream(replace(start, params=params))]
        if not any(piece.is_last for piece in pieces):
            raise self.connection.cut_short()
        drawn = [entry for piece in pieces for entry in piece.entries]
        listed = (drawn[0].top_logprobs or drawn[:1]) if drawn else []
        return [entry for entry in listed if measured(entry) is not None]

    async def logprobs_of(self, start: Start) -> list[float | None]:
        """One for each given step, listed or not. Needed with `takes_ids`."""
        entries = (await self.score(start)).entries
        if len(entries) != len(start.given):
            raise self.connection.failure("scored other tokens than it was sent", "server_bad_answer")
        return list(map(measured, entries))

    async def call(self, route: str, body: Mapping[str, object], shape: type[T]) -> T:
        """One of the server's own routes, beside its /v1."""
        url = f"{self.connection.root}/{route}"
        answer: T = await self.connection.call(url, {"model": self.name, **body}, shape)
        return answer

    def settings(self, params: Params) -> dict[str, Any]:
        """Those that are off are sent too, or the server's own defaults would apply unseen."""
        values = {theirs: getattr(params, ours) for ours, theirs in self.sampling.items()}
        if not self.connection.server.send_seed:
            del values["seed"]
        return {name: value for name, value in values.items() if value is not None}

    def in_our_names(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {ours: settings[theirs] for ours, theirs in self.sampling.items() if theirs in settings}


def measured(entry: Entry) -> float | None:
    """Its log-probability, unless that is a server's stand-in for one that it did not measure."""
    return entry.logprob if entry.logprob is not None and entry.logprob > NOT_MEASURED else None


def chat_of(params: Params) -> dict[str, Any]:
    """The conversation's part of a body, in OpenAI's shape."""
    chat = {
        "messages": params.conversation[:-1] if closes_reply(params) else params.conversation,
        "tools": params.tools,
        "chat_template_kwargs": params.chat_template_kwargs,
    }
    body: dict[str, Any] = msgspec.json.decode(msgspec.json.encode({k: v for k, v in chat.items() if v}))
    return body


def openai_format(params: Params) -> dict[str, Any]:
    """The body's `response_format`, if there is one. OpenAI and vLLM require a schema's name."""
    if (stated := params.response_format) is None:
        return {}
    named = {"json_schema": {"name": "answer"} | stated["json_schema"]} if "json_schema" in stated else {}
    return {"response_format": {**stated, **named}}


def bare_schema(params: Params, key: str) -> dict[str, Any]:
    """The schema alone, under a server's own name for it. An empty one would be taken for none."""
    if params.response_format is None:
        return {}
    return {key: schema_of(params.response_format) or {"type": JSON_TYPES}}


def closes_reply(params: Params) -> bool:
    """An empty message after the assistant's reply closes that reply, and asks for a new one."""
    last = params.conversation[-2:]
    return [one.role for one in last] == ["assistant"] * 2 and last[1] == Message("assistant", "")


def is_prefilled(params: Params) -> bool:
    return (
        bool(params.conversation) and params.conversation[-1].role == "assistant" and not closes_reply(params)
    )


def is_special(token: str) -> bool:
    """Servers do not say, so it is judged by shape. Vocabularies also hold code such as `[][]` and `<=>`."""
    return is_marker(token) and any(map(str.isalpha, token))


def tokens_of(ids: list[int], pieces: list[bytes]) -> list[Token]:
    tokens = []
    for token_id, raw, text in zip(ids, pieces, running_texts(pieces), strict=True):
        piece = piece_of(raw)
        tokens.append(Token(token_id, piece.token, text, bytes=piece.bytes, special=is_special(piece.token)))
    return tokens


def omissions(params: Params, rendered: str) -> list[str]:
    """A warning for each message, and for the tools, if the server's template left it out."""
    missing = [
        params.name_of_message(index)
        for index, message in enumerate(params.conversation)
        if message.role != "tool" and message.content.strip() not in rendered
    ]
    if any(function_of(tool)["name"] not in rendered for tool in params.tools or ()):
        missing.append("the tools")
    return [f"The server's chat template left out or changed {', '.join(missing)}."] if missing else []
