"""The divergence between two variants. A worker computes it when it is first asked for; then it is kept."""

from inference.errors import Unsupported
from inference.questions.divergence import NEEDS_LOCAL_B, TWO_TOKENIZERS
from inference.studies.divergence import DivergenceWork, StudyDivergence, StudyDivergenceQuery
from traces.access.viewers import Viewer
from traces.conf import site_catalog
from traces.jobs.answers import Pending, Ready
from traces.models import Study
from traces.studies.describe import definition_of
from traces.studies.questions import ask_once, local_model, require_rows, until_it_ends
from traces.trace.model_specs import spec_of


def ask(viewer: Viewer, study: Study, query: StudyDivergenceQuery) -> Ready | Pending:
    """The divergence, or else the state of the job that computes it. It waits for the study to end."""
    definition = definition_of(study)
    query.check(definition)
    if not study.is_finished:
        return until_it_ends(study)
    named = {str(definition.variants[index].params.model) for index in (query.a, query.b)}

    def make_work() -> DivergenceWork:
        require_rows(study, query.a, definition.variants[query.a].name)
        a, b = (local_model(definition.variants[index]) for index in (query.a, query.b))
        if b is None:
            raise Unsupported(NEEDS_LOCAL_B, code="needs_local_model")
        if a is not None and len({spec_of(side.model).encoder.fingerprint for side in (a, b)}) > 1:
            raise Unsupported(TWO_TOKENIZERS)
        return DivergenceWork(study.pk, query.a, query.b, (a, b) if a else (b,))

    return ask_once(
        viewer,
        study,
        kind="study_divergence",
        # A study that is resumed gains rows, and is then measured again.
        kept_under=["divergence", query, study.rows_done],
        answer_type=StudyDivergence,
        aliases=named.intersection(site_catalog().local_aliases),
        make_work=make_work,
    )
