"""Where a chat's messages lie, for a trace from release 1.0, which did not store that."""

from msgspec.structs import replace

from inference.format.trace import Trace
from inference.questions import Sequence
from traces.trace.model_specs import spec_if_available
from traces.trace.replaying import cannot_rerun


def with_turns(trace: Trace) -> Trace:
    """The trace with `info.turns`, if it had a chat template and its model is still here."""
    info = trace.info
    if info.turns or info.params is None or not info.params.use_chat_template or cannot_rerun(info):
        return trace
    if (spec := spec_if_available(info.model.alias)) is None:
        return trace
    turns = spec.encoder.turns(info.params, Sequence.of(trace).ids[: len(trace.prompt_tokens)])
    return replace(trace, info=replace(info, turns=turns))
