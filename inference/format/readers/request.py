"""The body of a request, in any server's words. Imports and Paste a request both read it here.

A part that cannot be used is left out with a warning, and the rest is kept.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec
from msgspec import Meta
from msgspec.structs import asdict, replace

from inference.errors import InvalidInput
from inference.fields import describe_value, expect, parse_list
from inference.format.readers import conversation
from inference.format.readers.failures import without_secrets
from inference.format.readers.response_formats import FORMAT_KEYS, take_response_format
from inference.format.trace import ReportedSettings
from inference.params import FIELDS
from inference.params.conversation import MAX_MESSAGES, JsonObject, Message, parse_message, system_message
from inference.params.response_format import ResponseFormat

# Each of our settings, with what servers call it. Of two names in one request, the earlier counts.
SETTING_NAMES = {
    "max_new_tokens": (
        *("max_completion_tokens", "max_output_tokens", "maxOutputTokens", "max_new_tokens"),
        *("n_predict", "num_predict", "max_tokens", "maxTokens"),
    ),
    "temperature": ("temperature",),
    "top_p": ("top_p", "topP"),
    "sample_top_k": ("sample_top_k", "top_k", "topK"),
    "min_p": ("min_p",),
    "repetition_penalty": ("repetition_penalty", "repeat_penalty"),
    "presence_penalty": ("presence_penalty", "presencePenalty"),
    "frequency_penalty": ("frequency_penalty", "frequencyPenalty"),
    "seed": ("seed", "random_seed"),
    "stop": ("stop", "stop_sequences", "stopSequences", "stop_seqs"),
    "tools": ("tools", "functions"),
    "chat_template_kwargs": ("chat_template_kwargs",),
    "logit_bias": ("logit_bias",),
}
# Where servers and their clients put settings.
GROUPS = (
    *("generation_config", "generationConfig", "generation_settings", "sampling_params", "parameters"),
    *("model_parameters", "options", "config", "inferenceConfig", "extra_body"),
)
_MODEL_KEYS = ("model", "model_name")
_SYSTEM_KEYS = ("system", "system_prompt", "instructions", "systemInstruction", "system_instruction")
_FLAGS = ("raw", "think", "continue_final_message", "add_generation_prompt")
_GROUPED_KEYS = frozenset((*GROUPS, *_SYSTEM_KEYS, *_FLAGS, *FORMAT_KEYS)).union(*SETTING_NAMES.values())
# An import reads no other key, so a recording's headers and addresses are never kept.
REQUEST_KEYS = _GROUPED_KEYS | {*_MODEL_KEYS, "messages", "contents", "input", "prompt", "inputs", "text"}

# Another server may take numbers that this site does not.
_Length = Annotated[int, Meta(gt=0, lt=2**31)]
_Penalty = Annotated[float, Meta(gt=-(2**31), lt=2**31)]
_NUMBERS = {
    "max_new_tokens": _Length,
    "temperature": Annotated[float, Meta(ge=0, lt=2**31)],
    "top_p": Annotated[float, Meta(gt=0, le=1)],
    "sample_top_k": Annotated[int, Meta(ge=0, lt=2**31)],
    "min_p": Annotated[float, Meta(ge=0, le=1)],
    "repetition_penalty": Annotated[float, Meta(gt=0, lt=2**31)],
    "presence_penalty": _Penalty,
    "frequency_penalty": _Penalty,
    "seed": Annotated[int, Meta(ge=0)],
}
# How servers switch a setting off. llama.cpp reports a seed of -1 as 2**32 - 1, and has `stop` as a flag too.
_OFF: dict[str, tuple[Any, ...]] = {
    "max_new_tokens": (-2, -1, 0),
    "sample_top_k": (-1,),
    "seed": (-1, 2**32 - 1),
    "stop": (True, False, "", []),
    "tools": ([],),
    "chat_template_kwargs": ({},),
    "logit_bias": ({}, []),
}
_MOST_WARNINGS = 20


@dataclass
class ParsedRequest:
    model: str | None = None
    # A chat has `messages`, its system prompt among them. A completion has `prompt`.
    messages: tuple[Message, ...] = ()
    prompt: str | None = None
    system_prompt: str | None = None
    # Those that it states, by our names. None is a setting that it switches off.
    settings: dict[str, Any] = field(default_factory=dict)
    # What it holds that could not be kept, each as a sentence.
    warnings: list[str] = field(default_factory=list)
    # The keys that have no meaning here, with their values. Those of a group stand beside the others.
    unread: JsonObject = field(default_factory=dict)


def read_request(body: JsonObject) -> ParsedRequest:
    request = ParsedRequest(unread=_flattened(body))
    request.model = _take_text(request, *_MODEL_KEYS)
    systems = [conversation.text_of(request.unread.pop(key, None)) for key in _SYSTEM_KEYS]
    request.system_prompt = next(filter(None, systems), None)
    _read_messages(request)
    _read_ending(request)
    if not request.messages:
        # `text` is SGLang's prompt when `sampling_params` is beside it. Elsewhere it is usually the answer.
        request.prompt = _take_text(request, "prompt", "inputs", *["text"] * ("sampling_params" in body))
    # llama.cpp keeps its settings in float32, so 0.95 comes back as 0.949999988079071.
    _read_settings(request, digits=6 if "generation_settings" in body else None)
    _read_ollama_flags(request)
    _read_response_format(request)
    if more := request.warnings[_MOST_WARNINGS:]:
        request.warnings[_MOST_WARNINGS:] = [f"{len(more):,} more parts of the request were left out."]
    return request


def _flattened(body: JsonObject) -> JsonObject:
    """A group's settings take the place of those around it, but its prompt or model does not."""
    flat = {key: value for key, value in body.items() if value is not None}
    for name in GROUPS:
        if isinstance(flat.get(name), dict):
            group = _flattened(flat.pop(name))
            flat |= {key: group[key] for key in group if key in _GROUPED_KEYS or key not in REQUEST_KEYS}
    return flat


def _take_text(request: ParsedRequest, *keys: str) -> str | None:
    for key in keys:
        match request.unread.get(key):
            case str(text) | [str(text)] if text:
                del request.unread[key]
                return text
    return None


def _take_messages(fields: JsonObject) -> tuple[str, list[Any]]:
    """The conversation's key and items. Gemini and the Responses API also take a user's bare text."""
    match fields:
        case {"messages": [_, *_]}:
            return "messages", fields.pop("messages")
        case {"contents": str() | dict() | list() as contents} if contents:
            del fields["contents"]
            listed = contents if isinstance(contents, list) else [contents]
            return "contents", [{"parts": one} if isinstance(one, str) else one for one in listed]
        # A wrapper's `input` may be anything, and beside a `prompt` it is what the prompt was made of.
        case {"input": [dict(), *_]}:
            return "input", fields.pop("input")
        case {"input": str(text)} if text and "prompt" not in fields:
            return "input", [{"role": "user", "content": fields.pop("input")}]
    return "", []


def _read_messages(request: ParsedRequest) -> None:
    """Leaves `messages` empty for a request that is not a chat."""
    key, listed = _take_messages(request.unread)
    if not listed:
        return
    if len(listed) == 1 and isinstance(listed[0], list) and all(isinstance(one, dict) for one in listed[0]):
        # LangChain logs a batch of one conversation.
        listed = listed[0]
    if len(listed) > MAX_MESSAGES:
        request.warnings.append(
            f"The request has {len(listed):,} messages. Only the last {MAX_MESSAGES - 1:,} were kept."
        )
    messages = [Message("system", request.system_prompt)] if request.system_prompt else []
    for index in range(max(0, len(listed) - MAX_MESSAGES + (len(listed) > MAX_MESSAGES)), len(listed)):
        item = conversation.as_message(listed[index])
        try:
            read = list(_checked_messages(request, f"{key}[{index}]", item))
        except InvalidInput as error:
            request.warnings.append(f"{error.message} That message was left out.")
            continue
        if item.get("type") == "function_call" and messages and messages[-1].role == "assistant":
            messages[-1] = replace(messages[-1], tool_calls=messages[-1].tool_calls + read[0].tool_calls)
        else:
            messages += read
    request.messages = tuple(messages)
    request.system_prompt = system_message(messages)


def _checked_messages(request: ParsedRequest, place: str, item: Any) -> Iterator[Message]:
    expect(place, item, isinstance(item, dict), 'an object with "role" and "content"')
    yield from (parse_message(place, message) for message in conversation.openai_messages(item))
    for kind in conversation.media_in(item):
        request.warnings.append(
            f"{place} has a part of type {describe_value(kind)}. Only text is kept, not pictures or files."
        )
    extra = (key for key in item if key not in conversation.KNOWN_KEYS and item[key] not in (None, [], {}))
    request.unread |= {f"{place}.{key}": item[key] for key in extra}


def _read_ending(request: ParsedRequest) -> None:
    """Here the model continues a last message of the assistant's, so an empty one opens a new reply."""
    messages = request.messages
    ends_in_reply = bool(messages) and messages[-1].role == "assistant"
    continues = request.unread.pop("continue_final_message", None)
    opens = request.unread.pop("add_generation_prompt", None)
    if ends_in_reply and continues is not True and (opens is True or (continues is False and opens is None)):
        request.messages += (Message("assistant", ""),)
    elif ends_in_reply and messages[-1].tool_calls:
        request.messages = messages[:-1]
        request.warnings.append("The last message calls a tool and has no result, so it was left out.")
    elif messages and (opens is False or continues is True) and not (ends_in_reply and continues is True):
        request.warnings.append(
            "add_generation_prompt and continue_final_message could not be followed: "
            "here the model always writes a reply of the assistant's, or continues one."
        )


def _read_settings(request: ParsedRequest, digits: int | None) -> None:
    for ours, names in SETTING_NAMES.items():
        stated = [(name, request.unread.pop(name)) for name in names if name in request.unread]
        for name, value in stated[:1]:
            try:
                value = None if value in _OFF.get(ours, ()) else _setting(request, ours, name, value)
            except InvalidInput as error:
                request.warnings.append(f"The request's {name} could not be kept: {error.message}")
            else:
                request.settings[ours] = (
                    round(value, digits) if digits and isinstance(value, float) else value
                )


def _setting(request: ParsedRequest, ours: str, name: str, value: Any) -> Any:
    if ours == "tools":
        tools = list(conversation.openai_tools(parse_list(name, value)))
        if None in tools:
            request.warnings.append("The request has tools that are not functions. They were left out.")
        value = list(filter(None, tools))
    elif ours == "logit_bias" and isinstance(value, list):
        value = _bias_by_id(value)
    elif ours in _NUMBERS:
        try:
            number = msgspec.convert(value, _NUMBERS[ours], strict=False)
        except msgspec.ValidationError:
            number = None
        if number is not None and number < 2**64:
            return number
    return FIELDS[ours].rule.parse(name, value)


def _bias_by_id(biases: list[Any]) -> Any:
    """llama.cpp takes a list of [id, bias], with false for a ban, and reports {"token", "bias"}."""
    pairs = [[one.get("token"), one.get("bias")] if isinstance(one, dict) else one for one in biases]
    if not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        return biases
    return {str(token): -100 if bias is False or bias is None else bias for token, bias in pairs}


def _read_response_format(request: ParsedRequest) -> None:
    try:
        if (stated := take_response_format(request.unread)) is not None:
            request.settings["response_format"] = ResponseFormat.parse_shape("response_format", stated)
    except InvalidInput as error:
        request.warnings.append(f"The request's schema could not be kept: {error.message}")


def _read_ollama_flags(request: ParsedRequest) -> None:
    if request.prompt and isinstance(request.unread.get("raw"), bool):
        request.settings["use_chat_template"] = not request.unread.pop("raw")
        if not request.settings["use_chat_template"] and request.system_prompt:
            request.system_prompt = None
            request.warnings.append("With raw set, Ollama ignores the system prompt, so it was left out.")
    if (think := request.unread.get("think")) in (True, False, "low", "medium", "high"):
        variables = {"reasoning_effort" if isinstance(think, str) else "enable_thinking": think}
        request.settings["chat_template_kwargs"] = variables | (
            request.settings.get("chat_template_kwargs") or {}
        )
        del request.unread["think"]


@dataclass(frozen=True, slots=True)
class RequestInfo:
    """What a trace keeps of a request. `prompt` is a chat's last user message."""

    prompt: str | None = None
    warnings: tuple[str, ...] = ()
    settings: ReportedSettings | None = field(default=None, hash=False)
    model: str | None = None

    @classmethod
    def of(cls, body: JsonObject) -> "RequestInfo":
        request = read_request(body)
        messages = request.messages
        is_single_prompt = [one.role for one in messages] in (["user"], ["system", "user"]) and all(
            one.content and not one.name for one in messages
        )
        settings = ReportedSettings(
            **request.settings,
            system_prompt=request.system_prompt,
            messages=None if is_single_prompt else messages or None,
        )
        questions = (one.content for one in reversed(messages) if one.role == "user" and one.content)
        return cls(
            prompt=next(questions, request.prompt),
            warnings=tuple(map(without_secrets, request.warnings)),
            settings=None if settings == ReportedSettings() else settings,
            model=request.model,
        )

    @property
    def has_text(self) -> bool:
        """A conversation need not have a user's message."""
        return bool(self.prompt or (self.settings and self.settings.messages))

    @property
    def prefill(self) -> str:
        """The start of the reply, if the request gave one."""
        messages = self.settings and self.settings.messages
        return messages[-1].content if messages and messages[-1].role == "assistant" else ""

    def before(self, reply: str) -> "RequestInfo":
        """A log may list the reply after the messages that it answers, where it would pass for a prefill."""
        if not (reply and self.prefill == reply and self.settings and self.settings.messages):
            return self
        settings = replace(self.settings, messages=self.settings.messages[:-1] or None)
        return RequestInfo(self.prompt, self.warnings, settings, self.model)

    def filled_from(self, other: "RequestInfo") -> "RequestInfo":
        """This, with what it lacks taken from `other`."""
        if self is NO_REQUEST or other is NO_REQUEST:
            return other if self is NO_REQUEST else self
        settings = self.settings or other.settings
        if self.settings and other.settings:
            own = {name: value for name, value in asdict(self.settings).items() if value is not None}
            settings = ReportedSettings(**asdict(other.settings) | own)
        if self.prompt and other.prompt and settings:
            settings = replace(settings, messages=self.settings.messages if self.settings else None)
        warnings = tuple(dict.fromkeys(self.warnings + other.warnings))
        return RequestInfo(self.prompt or other.prompt, warnings, settings, self.model or other.model)


NO_REQUEST = RequestInfo()
