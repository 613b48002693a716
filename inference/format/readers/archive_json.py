"""An archive from any installation. It is trusted no more than another file."""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from inference.errors import HeatmapError
from inference.format.ablation import spell_edits
from inference.format.archive import ARCHIVE_VERSION, MAX_ANSWERS, KeptAnswer, Saved
from inference.format.readers.consistency import check_probe, check_table, check_trace
from inference.format.readers.limits import BadFile, quote
from inference.format.readers.records import Record, decode
from inference.format.trace import Trace
from inference.params import Params, params_as_request, parse_params
from inference.params.response_format import ResponseFormat
from inference.questions import OutcomesQuestion, Sequence
from inference.questions.parts import PartQuestion
from inference.requests import Limits


class Version(Struct):
    archive_version: Any


def recognises(record: Record) -> bool:
    return "archive_version" in record.fields


def read(record: Record) -> Saved:
    if (version := record.decode(Version).archive_version) != ARCHIVE_VERSION:
        raise BadFile(
            f"{record.place}: this is an archive of version {quote(str(version))}, "
            f"and this release reads version {ARCHIVE_VERSION}."
        )
    saved = decode(record.json, Saved, record.place, strict=True)
    trace, info = saved.trace, saved.trace.info
    try:
        check_trace(trace)
        _check_params(saved)
        if len(saved.answers) > MAX_ANSWERS:
            raise BadFile(f"answers has more than {MAX_ANSWERS:,} entries.")
        for answer in saved.answers:
            _check_answer(answer, trace)
    except (HeatmapError, msgspec.DecodeError) as error:
        raise BadFile(f"{record.place}: the archive is not consistent. {error}") from error
    answers = [_completed(answer, trace) for answer in saved.answers]
    trace = replace(trace, info=replace(info, source=info.source or "archive"))
    return replace(saved, trace=trace, answers=answers)


def _completed(answer: KeptAnswer, trace: Trace) -> KeptAnswer:
    if not answer.question.has_new_fields:
        return answer
    value = answer.question.completed(answer.value, trace)
    return replace(answer, json=msgspec.Raw(msgspec.json.encode(value)))


def _check_params(saved: Saved) -> None:
    info, request = saved.trace.info, saved.request
    given_steps = len(request.prefix.step_ids if request and request.prefix else saved.trace.steps)
    given_steps = max(given_steps, len(request.reported.steps) if request and request.reported else 0)
    if info.reported and info.reported.response_format is not None:
        ResponseFormat.parse_shape("response_format", info.reported.response_format)
    implied = Params("-", model=info.model.alias, ablate=info.ablate, edits=info.edits)
    for params in filter(None, (implied, info.params, request.params if request else None)):
        if (params.model, params.ablate) != (info.model.alias, info.ablate):
            raise BadFile("Its parameters name another model, or other ablations, than the trace does.")
        if spell_edits(params.edits) != spell_edits(info.edits):
            raise BadFile("Its parameters name other edits than the trace does.")
        parse_params(params_as_request(params), given_steps=given_steps)


def _check_answer(answer: KeptAnswer, trace: Trace) -> None:
    question, value, shape = answer.question, answer.value, trace.info.shape
    if isinstance(question, OutcomesQuestion) and question.sequence == question.sequence_of(trace):
        # They may come from a server, which states no shape and cannot give them again.
        dimensions = question.dimensions(value, shape)
    elif shape is None or question.sequence != Sequence.of(trace):
        raise BadFile("An answer is about another trace.")
    else:
        question.check(shape, Limits())
        dimensions = question.dimensions(value, shape)
    for label, lists, lengths in dimensions:
        check_table(label, lists, *lengths)
    if isinstance(question, PartQuestion):
        check_probe(value, question.end)
