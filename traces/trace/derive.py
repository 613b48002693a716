"""New traces that start from one that has ended: a branch, a rerun, or its text scored anew."""

import textwrap
from dataclasses import dataclass, replace
from typing import Any

import msgspec
from django.db import IntegrityError

from inference.derive import (
    BRANCH_FIELDS,
    branch_request,
    is_chat,
    more_tokens_request,
    next_message_request,
    rerun_request,
    resample_request,
)
from inference.derive.causes import patched_request, without_request
from inference.derive.scoring import SCORE_FIELDS, part_that_fits, score_request
from inference.errors import InvalidInput, Unsupported, check_index
from inference.fields import (
    MAX_INDEX,
    Boolean,
    Data,
    Field,
    Index,
    Integer,
    Text,
    by_name,
    fields_of,
    only,
    refuse_unknown,
)
from inference.format.trace import Info, Trace
from inference.hub.spec import ModelSpec, read_shape
from inference.params import FIELDS, MAX_NEW_TOKENS
from inference.plan import check_embedded, check_text_sizes, texts_of, token_limit, with_seed
from inference.questions import PatchingQuestion, Sequence
from inference.questions.patching import PatchingQuery
from inference.requests import Request
from inference.servers import deriving
from inference.servers.deriving import cannot_continue
from inference.servers.served_prompt import with_served_prompt
from traces.access import limits, servers
from traces.access.heavy import gate
from traces.access.lookup import get_trace, is_closed, load_ended
from traces.access.sharing import SHARING_FIELDS, parse_sharing
from traces.access.viewers import Viewer
from traces.conf import site_catalog, site_limits
from traces.errors import NotFound
from traces.models import TraceRow, Visibility
from traces.models.owned import TITLE_LENGTH
from traces.render.facts import default_title
from traces.trace.model_specs import spec_if_available, spec_of
from traces.trace.replaying import cannot_rerun, require_insides, require_replayable
from traces.trace.submit import Created, check_request, enqueue
from traces.trace.turns import with_turns

OVERRIDES = only(FIELDS, BRANCH_FIELDS) | SHARING_FIELDS
FROM_STEP = Field("from_step", Index("Keep the steps before this one, and sample again from it."), None)
RERUN_INPUT = OVERRIDES | by_name(FROM_STEP)
BRANCH_INPUT = (
    by_name(
        Field("step", Index("The step to replace. Those before it are kept.")),
        Field("token_id", Index("The token to put there."), None),
        Field("text", Text("Text to put there, in place of token_id."), None),
    )
    | OVERRIDES
)
WITHOUT_INPUT = (
    by_name(
        Field("start", Index("The first position to delete.")),
        Field("end", Index("The position after the last one to delete.")),
        Field("token", Index("For a span of the steps: the text is kept up to this position."), None),
        Field("phrase_end", Index("Score the text up to here, to compare the phrase from token on."), None),
    )
    | SHARING_FIELDS
)
PATCH_INPUT = (
    by_name(
        Field("source", Text("The id of the clean trace, which the activation is copied from.")),
        *only(fields_of(PatchingQuery), ("step", "token", "site")).values(),
        Field("layer", Integer("The cell's layer.", minimum=0, maximum=MAX_INDEX)),
        Field("position", Index("The cell's position."), None),
        Field(
            "head", Integer("In place of position, for the site head.", minimum=0, maximum=MAX_INDEX), None
        ),
    )
    | SHARING_FIELDS
)
CONTINUE_INPUT = (
    by_name(
        Field("max_new_tokens", replace(FIELDS["max_new_tokens"].rule, help="The most tokens to add."), None),
        Field("message", Text("In a chat, the user's next message.", may_be_empty=False), None),
    )
    | SHARING_FIELDS
)
TRUNCATE = Field(
    "truncate", Boolean("If the text is too long for the model, score the part that fits."), False
)
SCORE_INPUT = only(FIELDS, SCORE_FIELDS) | by_name(TRUNCATE) | SHARING_FIELDS


def branch(viewer: Viewer, row: TraceRow, data: Data) -> Created:
    """The same steps before `step`, then `token_id` or the tokens of `text`, then sampling again."""
    refuse_unknown(data, BRANCH_INPUT)
    step = BRANCH_INPUT["step"].read(data)
    trace, overrides = _source(viewer, row, data), only(data, BRANCH_FIELDS)
    if (data.get("token_id") is None) == (data.get("text") is None):
        raise InvalidInput.of("token_id", "A branch takes either token_id or text.")
    if trace.info.server is None:
        token_ids, label = _fork_tokens(viewer, trace, step, data)
        request = branch_request(trace, step, token_ids, overrides)
    else:
        fork = BRANCH_INPUT["token_id" if data.get("text") is None else "text"].read(data)
        request = deriving.branch_request(trace, site_catalog().get(row.model_label), step, fork, overrides)
        label = request.reported.steps[-1].token[:80] if request.reported else ""
    return _queue_child(viewer, row, request, data, relation="branch", parent_step=step, branch_token=label)


def rerun(viewer: Viewer, row: TraceRow, data: Data) -> Created:
    """The same request and seed, with changes such as `ablate`."""
    refuse_unknown(data, RERUN_INPUT)
    trace, overrides = _source(viewer, row, data), only(data, BRANCH_FIELDS)
    from_step = FROM_STEP.read(data)
    if trace.info.server is not None:
        entry = site_catalog().get(row.model_label)
        if from_step is None:
            request = deriving.rerun_request(trace, entry, overrides)
        else:
            request = deriving.resample_request(trace, entry, from_step, overrides)
    elif from_step is None:
        request = rerun_request(trace, overrides, spec_if_available(trace.info.model.alias))
    else:
        request = resample_request(trace, from_step, overrides)
    return _queue_child(viewer, row, request, data, relation="rerun")


def without(viewer: Viewer, row: TraceRow, data: Data) -> Created:
    """The same run with a span of its tokens deleted."""
    refuse_unknown(data, WITHOUT_INPUT)
    start, end, token = (WITHOUT_INPUT[name].read(data) for name in ("start", "end", "token"))
    trace = with_turns(require_insides(_source(viewer, row, data)))
    request = without_request(trace, start, end, token, WITHOUT_INPUT["phrase_end"].read(data))
    deleted = " ".join("".join(token.text for token in trace.tokens[start:end]).split())
    title = f"Without “{textwrap.shorten(deleted, 40, placeholder='…')}”: {row.title}"
    return _queue_child(viewer, row, request, _titled(data, title), relation="rerun")


def patch(viewer: Viewer, row: TraceRow, data: Data) -> Created:
    """One cell of a patching sweep into this trace, as a trace of its own."""
    refuse_unknown(data, PATCH_INPUT)
    source_id, layer, position, head = (
        PATCH_INPUT[name].read(data) for name in ("source", "layer", "position", "head")
    )
    corrupted, source = with_turns(require_insides(_source(viewer, row, data))), get_trace(viewer, source_id)
    clean = require_insides(load_ended(source))
    question = PatchingQuestion.about(clean, corrupted, **only(data, ("step", "token", "site")))
    field, column = ("head", head) if question.site == "head" else ("position", position)
    if column is None or None not in (head, position):
        raise InvalidInput.of(field, f"A patch of {question.site} takes {field}, and only that.")
    request = patched_request(question, corrupted, layer, column)
    # It holds the source's tokens too, so it is private if either is.
    closed = {"visibility": Visibility.PRIVATE.value} if is_closed(source) else {}
    return _queue_child(
        viewer, row, request, closed | _titled(data, f"Patched: {row.title}"), relation="rerun"
    )


def _titled(data: Data, title: str) -> dict[str, Any]:
    return {**data, "title": data.get("title") or title[:TITLE_LENGTH]}


def continue_trace(viewer: Viewer, row: TraceRow, data: Data) -> Created:
    """More tokens or, with `message`, the next turn of a chat."""
    refuse_unknown(data, CONTINUE_INPUT)
    count, message = (CONTINUE_INPUT[name].read(data) for name in ("max_new_tokens", "message"))
    trace = _source(viewer, row, data)
    if message is not None:
        limits.admit_text(viewer, message)
        request = next_message_request(trace, message, count)
        return _queue_child(viewer, row, request, data, relation="next turn")
    count = count or FIELDS["max_new_tokens"].default
    if trace.info.server is None:
        request = more_tokens_request(trace, count)
    else:
        request = deriving.more_tokens_request(trace, site_catalog().get(row.model_label), count)
    return _queue_child(viewer, row, request, data, relation="continued")


def score(viewer: Viewer, row: TraceRow, data: Data) -> Created:
    """This trace's text under another model or prompt. It works for an import too."""
    refuse_unknown(data, SCORE_INPUT)
    limits.require_may_run(viewer)
    with gate(row.is_long):
        trace = load_ended(row)
    own_alias = trace.info.model.alias if trace.info.model.alias in site_catalog().entries else None
    alias = own_alias if data.get("model") is None else SCORE_INPUT["model"].read(data)
    if (entry := site_catalog().get(alias)).server is not None:
        servers.require_access(viewer, entry)
        request = deriving.score_request(trace, entry, only(data, SCORE_FIELDS))
        return _queue_child(viewer, row, request, data, relation="score")
    spec, may_truncate = spec_of(alias), TRUNCATE.read(data)
    request = score_request(trace, only(data, SCORE_FIELDS), spec)
    whole = request.params
    limits.admit_text(viewer, *texts_of(whole).values())
    if trace.info.server is not None:
        request = with_served_prompt(whole, trace, only(data, SCORE_FIELDS), spec, site_limits())
    if request.params.prompt_token_ids != whole.prompt_token_ids and trace.info.params is not None:
        data = {**data, "title": data.get("title") or default_title(trace.info.params)}
    whole = request.params
    fitted = part_that_fits(whole, spec, token_limit(spec.shape, site_limits()))
    if fitted is not whole:
        if not may_truncate:
            raise _too_long(
                trace, spec, len(fitted.continuation_token_ids or ()), fitted.prompt != whole.prompt
            )
        data = _titled(data, f"Part of: {row.title}")
    return _queue_child(viewer, row, msgspec.structs.replace(request, params=fitted), data, relation="score")


def _too_long(trace: Trace, spec: ModelSpec, fitting: int, cuts_prompt: bool) -> InvalidInput:
    """Other models are judged by the trace's own count of tokens, as reading each one's tokenizer is slow."""
    limit = token_limit(spec.shape, site_limits())
    needed = max(limit + 1, len(trace.tokens))
    shapes = {alias: read_shape(entry) for alias, entry in site_catalog().entries.items()}
    larger = [
        alias for alias, shape in shapes.items() if shape and token_limit(shape, site_limits()) >= needed
    ]
    part = f"{'the end of the prompt and ' if cuts_prompt else ''}the text's first {fitting:,} tokens"
    others = f"Or choose a model that holds more: {', '.join(larger)}." if larger else ""
    message = (
        f"This is too long for {spec.ref.alias}, which reads {limit:,} tokens, the prompt's included. "
        f"You can score the part that fits: {part}. {others}"
    )
    fields = {"truncate": ["Set truncate to true to score the part that fits."]}
    return InvalidInput(message.strip(), fields=fields, code="prompt_too_long")


def _source(viewer: Viewer, row: TraceRow, data: Data) -> Trace:
    limits.require_may_run(viewer)
    with gate(row.is_long):
        trace = load_ended(row)
    require_replayable(trace.info)
    if trace.info.server is not None:
        servers.require_access(viewer, site_catalog().get(row.model_label))
        # The steps that a branch keeps need their candidates: the server will not give them again.
        return load_ended(row, "candidates")
    if data.get("ablate") and (reason := trace.info.unavailable.get("ablation")):
        raise Unsupported(reason)
    return trace


def _fork_tokens(viewer: Viewer, trace: Trace, step: int, data: Data) -> tuple[list[int], str]:
    """The ids to put at the step, and how the family tree labels them."""
    if data.get("text") is not None:
        text = BRANCH_INPUT["text"].read(data)
        limits.admit_text(viewer, text)
        model = spec_of(trace.info.model.alias)
        check_text_sizes({"text": text}, model, site_limits())
        ids = model.encoder.encode_after(Sequence.of(trace).ids[: len(trace.prompt_tokens) + step], text)
        check_embedded("text", ids, model)
        return ids, text[:80]
    token_id = BRANCH_INPUT["token_id"].read(data)
    check_index("token_id", token_id, trace.info.shape.vocab_size if trace.info.shape else MAX_INDEX + 1)
    spec = spec_if_available(trace.info.model.alias)
    piece = spec.encoder.vocabulary.piece(token_id) if spec else None
    return [token_id], piece.token if piece and piece.bytes is None else f"<id:{token_id}>"


def _queue_child(viewer: Viewer, parent: TraceRow, request: Request, data: Data, **origin: Any) -> Created:
    # The child repeats its parent's text, so it is never more open than that unless the user says so.
    sharing = parse_sharing(viewer, data, Visibility.PRIVATE if is_closed(parent) else Visibility.UNLISTED)
    request = msgspec.structs.replace(
        request, params=with_seed(request.params), names_probes=data.get("probes") is not None
    )
    check_request(request, spec_if_available(request.params.model))
    try:
        return enqueue(viewer, [request], sharing, parent=parent, family=parent.family, **origin)[0]
    except IntegrityError as error:
        raise NotFound("This trace has just been deleted.") from error


@dataclass(frozen=True)
class Continuing:
    takes_message: bool
    # As many as still fit; none if the model ended the text itself.
    most_tokens: int

    @property
    def usual_tokens(self) -> int:
        return min(self.most_tokens, int(FIELDS["max_new_tokens"].default))


def ways_to_continue(row: TraceRow, info: Info, token_count: int) -> Continuing | None:
    if info.params is None or not row.is_finished or not row.step_count or cannot_rerun(info):
        return None
    if info.server is not None:
        room = 0 if cannot_continue(site_catalog().get(row.model_label), info) else MAX_NEW_TOKENS
    else:
        room = token_limit(info.shape, site_limits()) - token_count if info.shape else 0
    most_tokens = 0 if info.finish_reason == "eos" else max(0, min(room, MAX_NEW_TOKENS))
    return Continuing(is_chat(info.params), most_tokens) if most_tokens or is_chat(info.params) else None
