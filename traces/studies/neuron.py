"""Where a neuron fires in a study's cases. A worker finds it when it is first asked for; then it is kept."""

from inference.errors import Unsupported, check_index
from inference.studies.neuron import NeuronSearch, StudyNeuron, StudyNeuronQuery
from traces.access.viewers import Viewer
from traces.jobs.answers import Pending, Ready
from traces.models import Study
from traces.studies.describe import definition_of
from traces.studies.questions import ask_once, local_model, require_rows, until_it_ends
from traces.trace.model_specs import spec_of

NEEDS_LOCAL_MODEL = "Reading a neuron needs a local model: a server does not show a model's insides."


def ask(viewer: Viewer, study: Study, query: StudyNeuronQuery) -> Ready | Pending:
    """The peaks, or else the state of the job that finds them. It waits for the study to end."""
    definition = definition_of(study)
    check_index("variant", query.variant, len(definition.variants))
    if not study.is_finished:
        return until_it_ends(study)
    variant = definition.variants[query.variant]

    def make_work() -> NeuronSearch:
        if (model := local_model(variant)) is None:
            raise Unsupported(NEEDS_LOCAL_MODEL, code="needs_local_model")
        check_index("layer", query.layer, spec_of(model.model).shape.num_layers)
        require_rows(study, query.variant, variant.name)
        return NeuronSearch(study.pk, query, (model,))

    return ask_once(
        viewer,
        study,
        kind="study_neuron",
        # A study that is resumed gains rows, and is then searched again.
        kept_under=["neuron", query, study.rows_done],
        answer_type=StudyNeuron,
        aliases=[str(variant.params.model)],
        make_work=make_work,
    )
