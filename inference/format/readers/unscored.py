"""A response with no logprobs, or a call that failed, as a trace whose numbers are all unknown."""

import json
import re

from inference.format.readers.assembly import ENDINGS, reasoning_steps
from inference.format.readers.limits import MAX_NAME_LENGTH, MAX_TOKENS, check_count
from inference.format.readers.response import ParsedResponse
from inference.format.trace import Info, ModelRef, Token, ToolCall, Trace

# A word or a number with the space before it, or one other character.
_WORD = re.compile(r" ?\w{1,40}|\s{1,40}(?=\s)| ?.", re.DOTALL)
BY_WORDS = "The response has no logprobs, so its numbers are unknown, and its steps are words, not tokens."
AS_JSON = "Its tool call is written out here as JSON, which may not be how the model wrote it."


def assemble_unscored(parsed: ParsedResponse) -> Trace:
    """It has no steps if the response has neither text nor a tool call."""
    reasoning, answer, calls = "".join(parsed.reasoning), "".join(parsed.text), parsed.tool_calls
    request = parsed.request.before(answer)
    texts = [reasoning, answer, "\n" * bool(answer and calls), "\n".join(map(_as_json, calls))]
    steps = []
    for word in (word for text in texts for word in _WORD.finditer(text)):
        steps.append(Token(None, word[0], word[0]))
        check_count(len(steps), MAX_TOKENS, "tokens")
    ending = AS_JSON if calls else ENDINGS.get(parsed.finish_reason)
    warnings = [BY_WORDS if steps else None, ending, *parsed.warnings, *request.warnings]
    info = Info(
        model=ModelRef(repository=(parsed.model or request.model or "")[:MAX_NAME_LENGTH] or None),
        basis="reported",
        reported=request.settings,
        source=parsed.source,
        prompt=request.prompt,
        text="".join(texts),
        finish_reason=parsed.finish_reason,
        tool_calls=calls,
        reasoning_steps=reasoning_steps(steps, reasoning),
        generated_at=parsed.created,
        warnings=list(dict.fromkeys(filter(None, warnings))),
        error=parsed.error,
    )
    return Trace(info, [], steps)


def _as_json(call: ToolCall) -> str:
    return f'{{"name": {json.dumps(call.name, ensure_ascii=False)}, "arguments": {call.arguments or "{}"}}}'
