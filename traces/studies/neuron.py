"""Where a neuron fires in a study's cases. A worker finds it when it is first asked for; then it is kept."""

import hashlib

import msgspec

from inference.errors import Unsupported, check_index
from inference.studies.neuron import NeuronSearch, StudyNeuron, StudyNeuronQuery
from traces.access import limits
from traces.access.viewers import Viewer
from traces.jobs import answers
from traces.jobs.answers import Pending, Ready
from traces.models import Answer, Study
from traces.studies.describe import definition_of
from traces.studies.rereading import local_model, require_rows, until_it_ends
from traces.trace.model_specs import spec_of
from traces.trace.questions import BRIEF_WAIT_SECONDS

NEEDS_LOCAL_MODEL = "Reading a neuron needs a local model: a server does not show a model's insides."


def ask(viewer: Viewer, study: Study, query: StudyNeuronQuery) -> Ready | Pending:
    """The peaks, or else the state of the job that finds them. It waits for the study to end."""
    definition = definition_of(study)
    check_index("variant", query.variant, len(definition.variants))
    if not study.is_finished:
        return until_it_ends(study)
    variant = definition.variants[query.variant]
    # A study that is resumed gains rows, and is then searched again.
    key = hashlib.sha256(msgspec.json.encode(["neuron", query, study.rows_done])).hexdigest()

    def make_work() -> tuple[Answer, NeuronSearch]:
        # Checked only for a new job, so that a kept answer outlives its model.
        if (model := local_model(variant)) is None:
            raise Unsupported(NEEDS_LOCAL_MODEL, code="needs_local_model")
        check_index("layer", query.layer, spec_of(model.model).shape.num_layers)
        require_rows(study, query.variant, variant.name)
        return Answer(study=study, key=key), NeuronSearch(study.pk, query, (model,))

    return answers.ask(
        "study_neuron",
        study.answers.filter(key=key),
        StudyNeuron,
        make_work,
        client=viewer.client,
        admit=lambda: limits.admit_question(viewer, [str(variant.params.model)]),
        wait=BRIEF_WAIT_SECONDS,
    )
