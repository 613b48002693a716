"""Mean attribution and mean patching. A worker computes each when it is first asked for; then it is kept."""

from itertools import islice

from inference.errors import Unsupported
from inference.studies.left_out import LeftOut
from inference.studies.means import Mean, MeanQuery, mean_of, model_to_ask
from traces.access import limits
from traces.access.viewers import Viewer
from traces.conf import site_limits
from traces.jobs.answers import Pending, Ready
from traces.models import Study
from traces.studies.describe import NEEDS_LOCAL_MODEL, definition_of
from traces.studies.questions import ask_once, local_model
from traces.studies.results import cases_of
from traces.trace.model_specs import spec_of

# The web process tokenizes each case's prompts, so their number is bounded as well as their tokens.
MAX_PROMPTS = 4000


def ask(viewer: Viewer, study: Study, query: MeanQuery) -> Ready | Pending:
    """The mean, or else the state of the job that computes it. It does not need the study's rows."""
    definition = definition_of(study)
    alias = model_to_ask(definition, query)
    # Only what is given, so that a new optional field leaves the kept answers' keys as they are.
    given = {name: value for name, value in vars(query).items() if value is not None}

    def make_mean() -> Mean:
        if not all(local_model(definition.variants[variant]) for variant in query.variants.values()):
            raise Unsupported(NEEDS_LOCAL_MODEL, code="needs_local_model")
        limits.admit_bytes(viewer, study.stored_bytes)
        most = MAX_PROMPTS // len(query.variants)
        mean = mean_of(definition, islice(cases_of(study), most), query, spec_of(alias), site_limits())
        if rest := list(range(most, study.case_count)):
            mean.left_out.append(LeftOut(f"they come after the first {most:,} cases", rest))
        return mean

    return ask_once(
        viewer,
        study,
        kind="mean",
        kept_under=[query.route, given],
        answer_type=query.answer_type,
        aliases=[alias],
        make_work=make_mean,
    )
