"""The request behind a response, in any server's words. Only the fields named here are ever read."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from inference.errors import InvalidInput
from inference.format.readers.conversation import (
    Message,
    has_media,
    openai_messages,
    openai_tools,
    text_of,
    user_text,
)
from inference.format.trace import ReportedSettings
from inference.params import FIELDS
from inference.params.conversation import JsonObject

# Servers write -1 or 0 for a setting that is off. A value outside its range is left out.
Temperature = Annotated[float, Meta(ge=0, lt=2**31)]
TopP = Annotated[float, Meta(gt=0, le=1)]
TopK = Annotated[int, Meta(ge=0, lt=2**31)]
Length = Annotated[int, Meta(gt=0, lt=2**31)]
Share = Annotated[float, Meta(ge=0, le=1)]
Factor = Annotated[float, Meta(gt=0, lt=2**31)]
Penalty = Annotated[float, Meta(gt=-(2**31), lt=2**31)]
_RANDOM_SEED = 2**32 - 1  # llama.cpp's -1
# Each of our sampling settings, with what servers call it.
SETTING_NAMES = {
    "max_new_tokens": (
        *("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens"),
        *("max_new_tokens", "n_predict", "num_predict"),
    ),
    "temperature": ("temperature",),
    "top_p": ("top_p", "topP"),
    "sample_top_k": ("top_k", "topK"),
    "min_p": ("min_p",),
    "repetition_penalty": ("repetition_penalty", "repeat_penalty"),
    "presence_penalty": ("presence_penalty", "presencePenalty"),
    "frequency_penalty": ("frequency_penalty", "frequencyPenalty"),
    "logit_bias": ("logit_bias",),
    "stop": ("stop", "stop_sequences", "stopSequences"),
    "seed": ("seed",),
}
# These are kept in the form that a trace of our own has them, so they pass the same checks.
_CHECKED = ("messages", "tools", "chat_template_kwargs", "stop", "logit_bias")


class Sampling(Struct):
    temperature: Temperature | None = None
    top_p: TopP | None = None
    topP: TopP | None = None
    top_k: TopK | None = None
    topK: TopK | None = None
    max_tokens: Length | None = None
    max_completion_tokens: Length | None = None
    max_output_tokens: Length | None = None
    maxOutputTokens: Length | None = None
    max_new_tokens: Length | None = None
    n_predict: Length | None = None
    num_predict: Length | None = None
    seed: int | None = None
    min_p: Share | None = None
    repetition_penalty: Factor | None = None
    repeat_penalty: Factor | None = None
    presence_penalty: Penalty | None = None
    presencePenalty: Penalty | None = None
    frequency_penalty: Penalty | None = None
    frequencyPenalty: Penalty | None = None
    logit_bias: dict[str, Any] | list[Any] | None = None
    stop: str | list[str] | None = None
    stop_sequences: list[str] | None = None
    stopSequences: list[str] | None = None


class Request(Sampling):
    model: str | None = None
    model_name: str | None = None
    messages: list[Message] | None = None
    contents: str | list[Message] | None = None
    input: str | list[Message] | None = None
    prompt: str | list[str] | None = None
    inputs: str | None = None
    # SGLang's prompt, when `sampling_params` is beside it. Elsewhere it is usually the answer.
    text: str | None = None
    tools: list[JsonObject] | None = None
    chat_template_kwargs: JsonObject | None = None
    system: Any = None
    instructions: Any = None
    systemInstruction: Any = None
    system_instruction: Any = None
    generation_config: Sampling | None = None
    generationConfig: Sampling | None = None
    generation_settings: Sampling | None = None
    sampling_params: Sampling | None = None
    parameters: Sampling | None = None
    model_parameters: Sampling | None = None
    options: Sampling | None = None


# An object with none of these keys says nothing about a request. Responses have "text" and "stop" too.
REQUEST_KEYS = frozenset(Request.__struct_fields__) - {"text", "stop"}


@dataclass(frozen=True, slots=True)
class Asked:
    """What a trace keeps of a request."""

    prompt: str | None = None
    # What the request held that could not be kept, each as a sentence.
    warnings: tuple[str, ...] = ()
    settings: ReportedSettings | None = field(default=None, hash=False)
    model: str | None = None

    @property
    def prefill(self) -> str:
        """The start of the reply, if the request gave one."""
        messages = self.settings and self.settings.messages
        return messages[-1].content if messages and messages[-1].role == "assistant" else ""

    def before(self, reply: str) -> "Asked":
        """A log may list the reply after the messages that it answers, where it would pass for a prefill."""
        if not (reply and self.prefill == reply and self.settings and self.settings.messages):
            return self
        settings = replace(self.settings, messages=self.settings.messages[:-1] or None)
        return Asked(self.prompt, self.warnings, settings, self.model)

    def filled_from(self, other: "Asked") -> "Asked":
        """This, with what it lacks taken from `other`."""
        if self is NOTHING_ASKED or other is NOTHING_ASKED:
            return other if self is NOTHING_ASKED else self
        settings = self.settings or other.settings
        if self.settings and other.settings:
            own = {name: value for name, value in asdict(self.settings).items() if value is not None}
            settings = ReportedSettings(**asdict(other.settings) | own)
        if self.prompt and other.prompt and settings:
            settings = replace(settings, messages=self.settings.messages if self.settings else None)
        warnings = tuple(dict.fromkeys(self.warnings + other.warnings))
        return Asked(self.prompt or other.prompt, warnings, settings, self.model or other.model)


NOTHING_ASKED = Asked()


def read_request(request: Request) -> Asked:
    listed = next((m for m in (request.messages, request.contents, request.input) if isinstance(m, list)), [])
    asked = list(filter(None, map(user_text, listed)))
    messages, system_prompt = _conversation(request, listed)
    tools = list(openai_tools(request.tools or []))
    stated: dict[str, Any] = _stated_settings(request) | {
        "system_prompt": system_prompt,
        "messages": None if _is_single_prompt(messages) else messages,
        "tools": list(filter(None, tools)),
        "chat_template_kwargs": request.chat_template_kwargs,
    }
    warnings = ["The request had parts that are not text, such as pictures. They were left out."] * has_media(
        listed
    )
    warnings += ["The request had tools that are not functions. They were left out."] * (None in tools)
    for name in _CHECKED:
        try:
            stated[name] = FIELDS[name].rule.parse(name, stated[name]) if stated[name] else None
        except InvalidInput as error:
            stated[name] = None
            warnings.append(
                f"The request's {name} could not be kept, and will not be scored: {error.message}"
            )
    settings = ReportedSettings(**stated)
    prompt = (
        request.prompt[0] if isinstance(request.prompt, list) and len(request.prompt) == 1 else request.prompt
    )
    plain = (
        prompt,
        request.contents,
        request.input,
        request.inputs,
        request.sampling_params and request.text,
    )
    return Asked(
        prompt=asked[-1] if asked else next((text for text in plain if text and isinstance(text, str)), None),
        warnings=tuple(warnings),
        settings=None if settings == ReportedSettings() else settings,
        model=request.model or request.model_name,
    )


def _stated_settings(request: Request) -> dict[str, Any]:
    groups = [*(value for value in asdict(request).values() if isinstance(value, Sampling)), request]
    stated = {}
    for ours, theirs in SETTING_NAMES.items():
        values = (value for group in groups for name in theirs if (value := getattr(group, name)) is not None)
        value = next(values, None)
        # llama.cpp keeps its settings in float32, so 0.95 comes back as 0.949999988079071.
        stated[ours] = round(value, 6) if request.generation_settings and isinstance(value, float) else value
    if not 0 <= (stated["seed"] or 0) < 2**64 or stated["seed"] == _RANDOM_SEED:
        stated["seed"] = None
    if isinstance(biases := stated["logit_bias"], list):
        stated["logit_bias"] = _bias_by_id(biases)
    return stated


def _bias_by_id(biases: list[Any]) -> Any:
    """llama.cpp takes a list of [id, bias], with false for a ban, and reports {"token", "bias"}."""
    pairs = [[one.get("token"), one.get("bias")] if isinstance(one, dict) else one for one in biases]
    if not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        return biases
    return {str(token): -100 if bias is False or bias is None else bias for token, bias in pairs}


def _conversation(request: Request, listed: list[Message]) -> tuple[list[JsonObject], str | None]:
    """Every message, with a system prompt that was given apart put first; and that system prompt."""
    messages = openai_messages(listed)
    apart = (request.system, request.instructions, request.systemInstruction, request.system_instruction)
    systems = [one["content"] for one in messages if one["role"] in ("system", "developer")]
    if stated := next(filter(None, map(text_of, apart)), None):
        messages = [{"role": "system", "content": stated}, *messages] if messages else []
    return messages, next(filter(None, [*systems, stated]), None)


def _is_single_prompt(messages: list[JsonObject]) -> bool:
    """Whether a prompt and a system prompt say it all."""
    roles = [message["role"] for message in messages]
    return roles in ([], ["user"], ["system", "user"]) and not any(one.get("name") for one in messages)
