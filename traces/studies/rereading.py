"""What the questions share that read a finished study's rows again with a local model."""

from inference.errors import Unsupported
from inference.plan import check_revision
from inference.questions import Sequence
from inference.studies.definition import Variant
from traces.conf import site_catalog
from traces.jobs.answers import Pending
from traces.jobs.heartbeat import worker_available
from traces.models import Stage, Status, Study
from traces.trace.model_specs import spec_of


def until_it_ends(study: Study) -> Pending:
    stage = Stage.QUEUED if study.status == Status.QUEUED else Stage.GENERATING
    return Pending(stage, all(map(worker_available, study.model_labels)))


def require_rows(study: Study, variant: int, name: str) -> None:
    if not study.results.filter(variant=variant).exists():
        raise Unsupported(f"The variant {name} has no rows to read.")


def local_model(variant: Variant) -> Sequence | None:
    """The variant's model, with no ids. None if it is behind a server."""
    alias = str(variant.params.model)
    if alias not in site_catalog().entries:
        raise Unsupported(f"This site no longer has the model {alias}.")
    if site_catalog().is_behind_server(alias):
        return None
    check_revision(spec_of(alias).ref, variant.revision)
    return Sequence(alias, [], variant.revision)
