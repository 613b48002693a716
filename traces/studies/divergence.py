"""The divergence between two variants. A worker computes it when it is first asked for; then it is kept."""

import hashlib

import msgspec

from inference.errors import Unsupported
from inference.questions.divergence import NEEDS_LOCAL_B, TWO_TOKENIZERS
from inference.studies.divergence import DivergenceWork, StudyDivergence, StudyDivergenceQuery
from traces.access import limits
from traces.access.viewers import Viewer
from traces.conf import site_catalog
from traces.jobs import answers
from traces.jobs.answers import Pending, Ready
from traces.models import Answer, Study
from traces.studies.describe import definition_of
from traces.studies.rereading import local_model, require_rows, until_it_ends
from traces.trace.model_specs import spec_of
from traces.trace.questions import BRIEF_WAIT_SECONDS


def ask(viewer: Viewer, study: Study, query: StudyDivergenceQuery) -> Ready | Pending:
    """The divergence, or else the state of the job that computes it. It waits for the study to end."""
    definition = definition_of(study)
    query.check(definition)
    if not study.is_finished:
        return until_it_ends(study)
    # A study that is resumed gains rows, and is then measured again.
    key = hashlib.sha256(msgspec.json.encode(["divergence", query, study.rows_done])).hexdigest()

    named = {str(definition.variants[index].params.model) for index in (query.a, query.b)}
    aliases = named.intersection(site_catalog().local_aliases)

    def make_work() -> tuple[Answer, DivergenceWork]:
        # Checked only for a new job, so that a kept answer outlives its models.
        require_rows(study, query.a, definition.variants[query.a].name)
        a, b = (local_model(definition.variants[index]) for index in (query.a, query.b))
        if b is None:
            raise Unsupported(NEEDS_LOCAL_B, code="needs_local_model")
        if a is not None and len({spec_of(side.model).encoder.fingerprint for side in (a, b)}) > 1:
            raise Unsupported(TWO_TOKENIZERS)
        return Answer(study=study, key=key), DivergenceWork(study.pk, query.a, query.b, (a, b) if a else (b,))

    return answers.ask(
        "study_divergence",
        study.answers.filter(key=key),
        StudyDivergence,
        make_work,
        client=viewer.client,
        admit=lambda: limits.admit_question(viewer, aliases),
        wait=BRIEF_WAIT_SECONDS,
    )
