"""Text to token ids, chat template included. Web and worker share this, so their counts agree."""

import functools
import hashlib
import itertools
import json
import threading
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, decoders

from inference.errors import InvalidInput
from inference.format.reply import is_reasoning_marker
from inference.format.trace import Turn
from inference.hub.chat_template import ChatTemplate
from inference.hub.files import ModelFiles
from inference.hub.repository import Repository, unavailable
from inference.hub.turns import find_turns, moved_turns
from inference.hub.verbatim import verbatim_tokenizer
from inference.hub.vocabulary import BPE_LETTERS, Vocabulary
from inference.params import Params
from inference.params.conversation import Message

TEMPLATE_INPUTS = ("system_prompt", "tools", "chat_template_kwargs")
NAMED_TOKENS = ("bos_token", "eos_token", "unk_token", "pad_token")
# Some of Gemma's chat models do not list it among their end tokens. Its base models have no template.
GEMMA_END_OF_TURN = "<end_of_turn>"
# About 60,000 tokens of English. Tokenizing takes some 150 bytes of memory for each byte of text.
COUNTED_BYTES = 2**18
# Texts of more characters than this take turns, so that their memory does not add up.
LONG_TEXT = 2**13
_long_text_turn = threading.Lock()


class PromptEncoder:
    def __init__(
        self,
        file: Path,
        named: dict[str, str],
        template: ChatTemplate | None,
        bos_id: int | None,
        end_ids: Iterable[int],
    ) -> None:
        self._file = file
        self._tokenizer = Tokenizer.from_file(str(file))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        # A named token is special even where tokenizer.json does not flag it.
        flagged = {t.content for t in self._tokenizer.get_added_tokens_decoder().values() if t.special}
        known = [text for text in named.values() if self._tokenizer.token_to_id(text) is not None]
        if unflagged := sorted(set(known) - flagged):
            self._tokenizer.add_special_tokens(unflagged)
        self.vocabulary = Vocabulary(self._tokenizer)
        ids = {name: self._tokenizer.token_to_id(text) for name, text in named.items()}
        self.bos_id: int | None = ids.get("bos_token", bos_id)
        self.eos_id: int | None = ids.get("eos_token")
        self.end_ids = frozenset(end_ids if self.eos_id is None else [self.eos_id, *end_ids])
        self._named = named
        self._template = template
        self._verbatim = verbatim_tokenizer(self._tokenizer)
        # What the tokenizer puts before a text. What it puts after one, such as EOS, would end the prompt.
        wrapped = self._tokenizer.encode("a")
        marked = zip(wrapped.ids, wrapped.special_tokens_mask, strict=True)
        self._opening_ids = [token_id for token_id, _ in itertools.takewhile(lambda pair: pair[1], marked)]
        self._drops_first_space = self._tokenizer.decode(self._verbatim.encode(" a").ids) == "a"

    @classmethod
    def from_files(
        cls, files: ModelFiles, configured_bos_id: int | None, end_ids: Iterable[int]
    ) -> "PromptEncoder":
        config: dict[str, Any] = {}
        for one in reversed(files.repositories):
            config |= one.read_json("special_tokens_map.json") | one.read_json("tokenizer_config.json")
        stated = {name: config[name] for name in NAMED_TOKENS if config.get(name)}
        named = {
            name: token["content"] if isinstance(token, dict) else token for name, token in stated.items()
        }
        sources = next((one for one in map(_template_sources, files.repositories) if any(one.values())), {})
        default = sources.get("default")
        template = None if default is None else ChatTemplate(default, sources.get("tool_use"), named)
        file = files.find("tokenizer.json") or files.model.require("tokenizer.json")
        # A tokenizer that says outright that it has no BOS, as Qwen's does, outranks the model's config.
        bos_id = None if "bos_token" in config else configured_bos_id
        try:
            return cls(file, named, template, bos_id, end_ids)
        except Exception as error:  # `tokenizers` raises nothing narrower.
            raise unavailable(files.entry, "its tokenizer.json cannot be read") from error

    @property
    def has_template(self) -> bool:
        return self._template is not None

    @property
    def is_chat(self) -> bool:
        """A base model may ship its chat sibling's template, but none of its end tokens ends a turn there."""
        ends = ["eos_token", GEMMA_END_OF_TURN, *filter(None, map(self._tokenizer.id_to_token, self.end_ids))]
        return self._template is not None and any(end in self._template.source for end in ends)

    @functools.cached_property
    def fingerprint(self) -> str:
        """Identifies the tokenizer by its entries and merges, so two models' ids can be known to match."""
        model = json.loads(self._file.read_bytes())["model"]
        merges = [pair if isinstance(pair, str) else " ".join(pair) for pair in model.get("merges", [])]
        vocabulary = sorted(self._tokenizer.get_vocab().items())
        return "sha256:" + hashlib.sha256(json.dumps([vocabulary, merges]).encode()).hexdigest()

    def as_json(self) -> str:
        """Its `tokenizer.json`, with the special tokens that other files name."""
        text: str = self._tokenizer.to_str()
        return text

    def encode(self, text: str) -> list[int]:
        """The text by itself, with no special tokens added."""
        return _ids(self._tokenizer, text)

    def encode_after(self, earlier_ids: Iterable[int], text: str) -> list[int]:
        """The ids that spell exactly `text` when they follow `earlier_ids`."""
        opens_text = all(map(self.vocabulary.is_special, earlier_ids))
        # SentencePiece starts a text with a space that is no part of it.
        return _ids(self._verbatim, f" {text}" if text and opens_text and self._drops_first_space else text)

    def is_far_longer(self, text: str, limit: int) -> bool:
        """Whether a huge text has more than `limit` tokens, found by tokenizing only its start.

        False for any text of up to `COUNTED_BYTES`, which is cheap enough to count exactly.
        """
        if len(text.encode()) <= max(COUNTED_BYTES, 32 * limit):
            return False
        length = 8 * limit
        # The margin covers a cut inside a word. Long tokens, such as runs of spaces, need a longer start.
        while len(self.encode(text[:length])) <= limit + 64:
            if length >= len(text):
                return False
            length *= 2
        return True

    def uses_template(self, params: Params) -> bool:
        if params.use_chat_template is not None:
            return params.use_chat_template
        return params.messages is not None or (self.is_chat and params.prompt is not None)

    def encode_prompt(self, params: Params) -> list[int]:
        """The ids that the model reads before step 0. With no prompt: BOS, if there is one to use."""
        if params.prompt_token_ids is not None:
            return list(params.prompt_token_ids)
        if params.add_bos and self.bos_id is None:
            raise InvalidInput.of("add_bos", "add_bos cannot be true: this model has no start token.")
        if self.uses_template(params):
            ids = self.encode(self._wrap(params))
        elif field := next((name for name in TEMPLATE_INPUTS if getattr(params, name) is not None), None):
            fix = (
                "Turn use_chat_template on" if self._template else "This model has none; choose a chat model"
            )
            raise InvalidInput.of(
                field, f"{field} needs the chat template. {fix}.", mentions=["use_chat_template"]
            )
        else:
            text = params.prompt or ""
            has_bos = text.startswith(self._named.get("bos_token") or ())
            ids = ([] if params.add_bos is False or has_bos else self._opening_ids) + self.encode(text)
        wants_bos = not params.conversation if params.add_bos is None else params.add_bos
        if wants_bos and self.bos_id is not None and ids[:1] != [self.bos_id]:
            return [self.bos_id, *ids]
        return ids

    def turns(self, params: Params, prompt_ids: Sequence[int]) -> list[Turn]:
        """Where each message lies among these ids, which may be those of a stored trace.

        Empty for a plain prompt, and for ids that do not hold these messages.
        """
        if not self.uses_template(params):
            return []
        try:
            ids, turns = find_turns(
                params.conversation,
                functools.partial(self._wrap, params),
                functools.partial(self._tokenizer.encode, add_special_tokens=False),
                self._added_tokens,
            )
        except InvalidInput:
            return []
        # A start token that the template did not write.
        opening = int(prompt_ids[0] == self.bos_id != ids[0]) if ids and prompt_ids else 0
        moved = moved_turns(turns, ids, prompt_ids[opening:])
        return [Turn(turn.role, turn.start + opening, turn.end + opening, turn.message) for turn in moved]

    def warnings(self, params: Params) -> list[str]:
        """Every way in which the model will not read the request as it was meant."""
        warnings = self.loss_warnings(params)
        if self._template is not None and params.conversation and self.uses_template(params):
            warnings += self._template.omission_warnings(params) + self._marker_warnings(params)
        return warnings

    def loss_warnings(self, params: Params) -> list[str]:
        """A byte-level tokenizer skips a byte that it has no token for, and says nothing."""
        texts = "".join(message.content for message in params.conversation) + (params.continuation or "")
        lost = sorted(letter for letter in set(texts) if not self._missing_bytes.isdisjoint(letter.encode()))
        if not lost:
            return self._respelling_warnings(params.continuation or "")
        named = ", ".join(f"U+{ord(letter):04X}" for letter in lost[:8]) + (" and more" if lost[8:] else "")
        return [f"This model's tokenizer cannot spell {named}, so the model does not read that as written."]

    def _respelling_warnings(self, text: str) -> list[str]:
        """A tokenizer may lower the case, or have only an unknown token for a character."""
        if "".join(token.text for token in self.vocabulary.tokens(self.encode_after([], text))) == text:
            return []
        return ["This model's tokenizer cannot spell the text exactly. The tokens show what was scored."]

    @functools.cached_property
    def _missing_bytes(self) -> set[int]:
        if not isinstance(self._tokenizer.decoder, decoders.ByteLevel):
            return set()
        return {byte for letter, byte in BPE_LETTERS.items() if self._tokenizer.token_to_id(letter) is None}

    def _marker_warnings(self, params: Params) -> list[str]:
        """A prompt that was copied from a log may have been through the template already."""
        for index, message in enumerate(params.conversation):
            if marker := next((one for one in self._turn_markers if one in message.content), None):
                name = params.name_of_message(index)
                advice = "give it as a prompt with" if params.messages else "turn"
                return [
                    f"{name.replace('the', 'The', 1)} already holds {marker}, one of the chat template's own "
                    f"markers, and is wrapped a second time. If it is a finished prompt, {advice} the chat "
                    "template off."
                ]
        return []

    @functools.cached_property
    def _added_tokens(self) -> dict[int, str]:
        """Less the runs of spaces that some vocabularies add, which are ordinary text."""
        added = self._tokenizer.get_added_tokens_decoder()
        return {token_id: token.content for token_id, token in added.items() if token.content.strip()}

    @functools.cached_property
    def _turn_markers(self) -> list[str]:
        """The added tokens that the template puts around a plain exchange, in its order.

        Those of reasoning are left out, since a reply or a prefill may rightly hold them.
        """
        exchange = Params(messages=(Message("user", "a"), Message("assistant", "a"), Message("user", "a")))
        try:
            ids = self.encode_prompt(exchange)
        except InvalidInput:
            return []
        added = (self._added_tokens[i] for i in dict.fromkeys(ids) if i in self._added_tokens)
        return [text for text in added if not is_reasoning_marker(text)]

    def _wrap(self, params: Params, messages: Sequence[Message] | None = None) -> str:
        field = "use_chat_template"
        if self._template is None and params.messages is not None:
            message = "This model has no chat template, so it cannot read messages. Choose a chat model."
            raise InvalidInput.of("messages", message)
        if self._template is None:
            raise InvalidInput.of(field, f"{field} cannot be true: this model has no chat template.")
        if not params.conversation:
            raise InvalidInput.of(field, f"{field} needs a prompt to wrap.")
        return self._template.render(params, messages)


def _template_sources(files: Repository) -> dict[str, str | None]:
    """The chat templates by name. As in `transformers`, files replace all those of tokenizer_config.json."""
    if default := files.find("chat_template.jinja"):
        found = {"default": default, "tool_use": files.find("additional_chat_templates/tool_use.jinja")}
        return {name: file.read_text(encoding="utf-8") for name, file in found.items() if file}
    configured = files.read_json("tokenizer_config.json").get("chat_template")
    if isinstance(configured, list):
        return {one["name"]: one["template"] for one in configured}
    return configured if isinstance(configured, dict) else {"default": configured}


def _ids(tokenizer: Tokenizer, text: str) -> list[int]:
    # The batch call lets other threads run while it works on a long text; the single one does not.
    with _long_text_turn if len(text) > LONG_TEXT else nullcontext():
        return list(tokenizer.encode_batch_fast([text], add_special_tokens=False)[0].ids)
