"""SGLang, through its copy of OpenAI's chat route.

No request can ask it for the numbers from before the temperature: only a variable on the server gives those.
"""

from inference.servers.openai import OpenAI
from inference.servers.protocol import Start

AFTER_TEMPERATURE = (
    "SGLang reports probabilities after the temperature ({temperature:g} here), so these are not the model's "
    "own. For those, run it at temperature 0 or 1."
)
AFTER_PENALTIES = "SGLang reports probabilities after the penalties and the logit bias."


class SGLang(OpenAI):
    label = "SGLang"

    async def read_prompt(self, start: Start) -> None:
        params = start.params
        is_penalised = params.presence_penalty or params.frequency_penalty or params.logit_bias
        # At 0 it takes the likeliest token, and leaves the logits as they are.
        if params.temperature not in (0, 1):
            start.warnings.append(AFTER_TEMPERATURE.format(temperature=params.temperature))
            start.basis = "reported" if is_penalised else "raw"
        if is_penalised:
            start.warnings.append(AFTER_PENALTIES)
