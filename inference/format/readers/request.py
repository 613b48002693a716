"""The request behind a response, in any server's words. Only the fields named here are ever read."""

from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import asdict

from inference.format.trace import ReportedSettings

# Servers write -1 or 0 for a setting that is off. A value outside its range is left out.
Temperature = Annotated[float, Meta(ge=0, lt=2**31)]
TopP = Annotated[float, Meta(gt=0, le=1)]
TopK = Annotated[int, Meta(ge=0, lt=2**31)]
Length = Annotated[int, Meta(gt=0, lt=2**31)]
_RANDOM_SEED = 2**32 - 1  # llama.cpp's -1
_USER_ROLES = ("user", "human")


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


class Message(Struct):
    role: str | None = None
    # LangChain's word for the role.
    type: str | None = None
    content: Any = None
    parts: Any = None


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


# An object with none of these keys says nothing about a request.
REQUEST_KEYS = frozenset(Request.__struct_fields__) - {"text"}


@dataclass(frozen=True, slots=True)
class Asked:
    """What a trace keeps of a request."""

    prompt: str | None = None
    is_conversation: bool = False
    settings: ReportedSettings | None = None
    model: str | None = None

    def filled_from(self, other: "Asked") -> "Asked":
        """This, with what it lacks taken from `other`."""
        if self is NOTHING_ASKED or other is NOTHING_ASKED:
            return other if self is NOTHING_ASKED else self
        settings = self.settings or other.settings
        if self.settings and other.settings:
            own = {name: value for name, value in asdict(self.settings).items() if value is not None}
            settings = ReportedSettings(**asdict(other.settings) | own)
        with_prompt = self if self.prompt else other
        return Asked(with_prompt.prompt, with_prompt.is_conversation, settings, self.model or other.model)


NOTHING_ASKED = Asked()


def read_request(request: Request) -> Asked:
    listed = next((m for m in (request.messages, request.contents, request.input) if isinstance(m, list)), [])
    asked = list(filter(None, map(user_text, listed)))
    system = [m.content for m in listed if (m.role or m.type) in ("system", "developer")]
    system += [request.system, request.instructions, request.systemInstruction, request.system_instruction]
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
        is_conversation=len(asked) > 1,
        settings=_settings(request, next(filter(None, map(text_of, system)), None)),
        model=request.model or request.model_name,
    )


def user_text(message: Message) -> str:
    """Gemini lets a user's message go without its role."""
    role = message.role or message.type or ("user" if message.parts else None)
    return text_of(message.content or message.parts) if role in _USER_ROLES else ""


def text_of(content: Any) -> str:
    """A message's text, be it a string or parts. Pictures and other parts add nothing."""
    if isinstance(content, dict):
        return text_of(content.get("text") or content.get("parts"))
    if isinstance(content, list):
        return "".join(map(text_of, content))
    return content if isinstance(content, str) else ""


def _settings(request: Request, system_prompt: str | None) -> ReportedSettings | None:
    groups = [*(value for value in asdict(request).values() if isinstance(value, Sampling)), request]

    def stated(*names: str) -> Any:
        value = next(
            (v for group in groups for name in names if (v := getattr(group, name)) is not None), None
        )
        # llama.cpp keeps its settings in float32, so 0.95 comes back as 0.949999988079071.
        return round(value, 6) if request.generation_settings and value else value

    seed = stated("seed")
    settings = ReportedSettings(
        temperature=stated("temperature"),
        top_p=stated("top_p", "topP"),
        sample_top_k=stated("top_k", "topK"),
        max_new_tokens=stated(*_LENGTHS),
        seed=seed if seed is not None and 0 <= seed < 2**64 and seed != _RANDOM_SEED else None,
        system_prompt=system_prompt,
    )
    return None if settings == ReportedSettings() else settings


_LENGTHS = [name for name in Sampling.__struct_fields__ if name.startswith("max") or name.endswith("predict")]
