"""Mean attribution and mean patching. A worker computes each when it is first asked for; then it is kept."""

import hashlib
from itertools import islice

import msgspec

from inference.errors import Unsupported
from inference.plan import check_revision
from inference.studies.means import LeftOut, Mean, MeanQuery, mean_of, model_to_ask
from traces.access import limits
from traces.access.viewers import Viewer
from traces.conf import site_catalog, site_limits
from traces.jobs import answers
from traces.jobs.answers import Pending, Ready
from traces.models import Answer, Study
from traces.studies.describe import NEEDS_LOCAL_MODEL, definition_of
from traces.studies.results import cases_of
from traces.trace.model_specs import spec_of
from traces.trace.questions import BRIEF_WAIT_SECONDS

# The web process tokenizes each case's prompts, so their number is bounded as well as their tokens.
MAX_PROMPTS = 4000


def ask(viewer: Viewer, study: Study, query: MeanQuery) -> Ready | Pending:
    """The mean, or else the state of the job that computes it. It does not need the study's rows."""
    definition = definition_of(study)
    alias = model_to_ask(definition, query)
    # Only what is given, so that a new optional field leaves the kept answers' keys as they are.
    given = {name: value for name, value in vars(query).items() if value is not None}
    key = hashlib.sha256(msgspec.json.encode([query.route, given])).hexdigest()

    def make_mean() -> tuple[Answer, Mean]:
        # Checked only for a new job, so that a kept answer outlives its model.
        if alias not in site_catalog().entries:
            raise Unsupported(f"This site no longer has the model {alias}.")
        if site_catalog().is_behind_server(alias):
            raise Unsupported(NEEDS_LOCAL_MODEL, code="needs_local_model")
        spec = spec_of(alias)
        for variant in query.variants.values():
            check_revision(spec.ref, definition.variants[variant].revision)
        limits.admit_bytes(viewer, study.stored_bytes)
        most = MAX_PROMPTS // len(query.variants)
        mean = mean_of(definition, islice(cases_of(study), most), query, spec, site_limits())
        if rest := list(range(most, study.case_count)):
            mean.left_out.append(LeftOut(f"they come after the first {most:,} cases", rest))
        return Answer(study=study, key=key), mean

    return answers.ask(
        "mean",
        study.answers.filter(key=key),
        query.answer_type,
        make_mean,
        client=viewer.client,
        admit=lambda: limits.admit_question(viewer, [alias]),
        wait=BRIEF_WAIT_SECONDS,
    )
