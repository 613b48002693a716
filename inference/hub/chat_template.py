"""A model's chat template, rendered as `transformers`' `apply_chat_template` renders it."""

import bisect
import contextlib
import dataclasses
import functools
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

import jinja2
import msgspec
from jinja2.sandbox import ImmutableSandboxedEnvironment
from msgspec.structs import replace

from inference.errors import InvalidInput
from inference.params import Params
from inference.params.conversation import JsonObject, Message, function_of

# Marks where a prefilled reply ends. Its last space shows whether the template trims messages.
PREFILL_END = "\U0010fffd "
# A private-use character, around a label that is looked for in the rendered text.
TAG = "\U0010fffc"
MESSAGES_NAMED = 4
_TEMPLATE_ERRORS = (jinja2.TemplateError, TypeError, ValueError, LookupError, ArithmeticError, RecursionError)


class _Refused(Exception):
    """The template raised an error, on purpose or not."""


class ChatTemplate:
    def __init__(self, source: str, source_for_tools: str | None, named_tokens: Mapping[str, str]) -> None:
        self.source = source
        self._source_for_tools = source_for_tools or source
        self._named_tokens = dict(named_tokens)

    def render(self, params: Params, messages: Sequence[Message] | None = None) -> str:
        """The text that the model reads. `messages` stand in for the request's own."""
        messages = params.conversation if messages is None else messages
        # OpenAI sends a call's arguments as a JSON string. Templates expect an object, which vLLM gives them.
        parsed = [_with_function_fields(message, _parsed_arguments) for message in messages]
        try:
            return self._render(params, parsed)
        except _Refused as refusal:
            # A few, such as DeepSeek's, join the arguments to other text, and fail on an object.
            with contextlib.suppress(_Refused):
                return self._render(params, messages)
            raise self._explained(params, parsed, str(refusal)) from refusal

    def omission_warnings(self, params: Params) -> list[str]:
        """What the request holds and the template does not pass on to the model."""
        messages = params.conversation
        tagged = [_tagged(message, index) for index, message in enumerate(messages)]
        try:
            text = self.render(params)
            shown = set(re.findall(rf"{TAG}(\w+){TAG}", self.render(params, tagged)))
            ignores_tools = bool(params.tools) and text == self.render(
                dataclasses.replace(params, tools=None)
            )
        except InvalidInput:
            return []
        warnings = []
        if ignores_tools:
            warnings.append(
                "This model's chat template leaves out the tools, so the model does not see them."
            )
        if missing := list(_missing(params, shown)):
            named = ", ".join(missing[:MESSAGES_NAMED]) + (" and more" if missing[MESSAGES_NAMED:] else "")
            warnings.append(f"This model's chat template leaves out {named}, so the model does not see that.")
        unparsed = (
            params.name_of_message(index)
            for index, message in enumerate(messages)
            if not all(_parsed_arguments(function_of(call)) for call in message.tool_calls)
        )
        if name := next(unparsed, None):
            warnings.append(
                f"The arguments of the tool call in {name} are not a JSON object, so the chat template gets "
                "them as they are, and may quote them or leave them out."
            )
        return warnings

    def _render(self, params: Params, messages: Sequence[Message]) -> str:
        if messages[-1].role != "assistant":
            return self._run(params, messages, add_generation_prompt=True)
        if messages[-1] == Message("assistant", "") and [one.role for one in messages[-2:-1]] == [
            "assistant"
        ]:
            # An empty message after a reply closes that reply, and opens a new one.
            return self._run(params, messages[:-1], add_generation_prompt=True)
        marked = replace(messages[-1], content=messages[-1].content + PREFILL_END)
        text = self._run(params, [*messages[:-1], marked], add_generation_prompt=False)
        before, mark, after = text.rpartition(PREFILL_END.strip())
        if not mark:
            raise _Refused("it leaves out a last message from the assistant, so that cannot be continued")
        return before if after.startswith(" ") else before.rstrip()

    def _run(self, params: Params, messages: Sequence[Message], *, add_generation_prompt: bool) -> str:
        variables = {
            **(params.chat_template_kwargs or {}),
            **self._named_tokens,
            **({"bos_token": ""} if params.add_bos is False else {}),
            "messages": [_for_template(message) for message in messages],
            "tools": params.tools and list(params.tools),
            "documents": None,
            "add_generation_prompt": add_generation_prompt,
        }
        try:
            return _compile(self._source_for_tools if params.tools else self.source).render(variables)
        except _TEMPLATE_ERRORS as error:
            raise _Refused(str(error)[:300]) from error

    def _explained(self, params: Params, messages: Sequence[Message], reason: str) -> InvalidInput:
        """The refusal, filed under the field or the first message that brings it about."""

        def is_refused(params: Params, count: int = len(messages)) -> bool:
            try:
                self._render(params, messages[:count])
            except _Refused as refusal:
                return str(refusal) == reason
            return False

        if params.tools and not is_refused(dataclasses.replace(params, tools=None)):
            field = subject = "tools"
        elif params.chat_template_kwargs and not is_refused(
            dataclasses.replace(params, chat_template_kwargs=None)
        ):
            field = subject = "chat_template_kwargs"
        elif params.messages is None:
            field = "use_chat_template" if params.system_prompt is None else "system_prompt"
            subject = "this request"
        else:
            index = bisect.bisect(range(1, len(messages)), False, key=lambda count: is_refused(params, count))
            field, subject = "messages", params.name_of_message(index)
        return InvalidInput.of(field, f"The model's chat template refused {subject}: {reason}")


def _for_template(message: Message) -> dict[str, Any]:
    plain: dict[str, Any] = msgspec.to_builtins(message)
    if message.tool_calls:
        plain["tool_calls"] = list(message.tool_calls)
    # Templates read a reasoning model's thoughts under either name.
    return plain if message.reasoning_content is None else plain | {"thinking": message.reasoning_content}


def _with_function_fields(message: Message, change: Callable[[JsonObject], JsonObject]) -> Message:
    """The message with `change(function)` laid over each of its calls."""
    calls = []
    for call in message.tool_calls:
        function = function_of(call)
        changed = function | change(function)
        calls.append(changed if function is call else call | {"function": changed})
    return replace(message, tool_calls=tuple(calls))


def _parsed_arguments(function: JsonObject) -> JsonObject:
    """The field `arguments` as an object, or no field if they cannot be read as one."""
    arguments = function.get("arguments") or {}
    if isinstance(arguments, str):
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            arguments = msgspec.json.decode(arguments.strip() or "{}", type=dict | None) or {}
    return {"arguments": arguments} if isinstance(arguments, dict) else {}


def _tagged(message: Message, index: int) -> Message:
    """With tags that can be looked for in the rendered text, however the template changes the rest."""
    tagged = _with_function_fields(message, lambda function: {"name": f"{TAG}call{index}{TAG}"})
    return replace(tagged, content=f"{TAG}{index}{TAG}") if message.content else tagged


def _missing(params: Params, shown: set[str]) -> Iterator[str]:
    for index, message in enumerate(params.conversation):
        if message.content and str(index) not in shown:
            yield params.name_of_message(index)
        elif message.tool_calls and f"call{index}" not in shown:
            yield f"the tool call in {params.name_of_message(index)}"


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


@functools.lru_cache(maxsize=8)
def _compile(template: str) -> jinja2.Template:
    """A chat template, in the environment that such templates are written for."""

    def refuse(message: str) -> NoReturn:
        raise jinja2.TemplateError(message)

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = _to_json
    environment.globals |= {"raise_exception": refuse, "strftime_now": lambda f: datetime.now().strftime(f)}
    # `generation` blocks mark text for training. Here they are plain blocks.
    template = re.sub(r"(\{%-?\s*)(end)?generation(\s*-?%\})", r"\1\2with\3", template)
    return environment.from_string(template)
