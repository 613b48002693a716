"""What the questions about a whole study share. A worker answers each when first asked; then it is kept."""

import hashlib
from collections.abc import Callable, Collection
from typing import Any

import msgspec

from inference.errors import Unsupported
from inference.plan import check_revision
from inference.questions import Sequence
from inference.studies.definition import Variant
from inference.studies.divergence import DivergenceWork
from inference.studies.means import Mean
from inference.studies.neuron import NeuronSearch
from traces.access import limits
from traces.access.viewers import Viewer
from traces.conf import site_catalog
from traces.jobs import answers
from traces.jobs.answers import Pending, Ready
from traces.jobs.heartbeat import worker_available
from traces.models import Answer, Stage, Status, Study
from traces.trace.model_specs import spec_of
from traces.trace.questions import BRIEF_WAIT_SECONDS


def ask_once(
    viewer: Viewer,
    study: Study,
    *,
    kind: str,
    kept_under: list[Any],
    answer_type: Any,
    aliases: Collection[str],
    make_work: Callable[[], Mean | DivergenceWork | NeuronSearch],
) -> Ready | Pending:
    """The kept answer, or else the state of the job of this `kind` that computes it on these models.

    `make_work` is called only for a new job, so that its checks let a kept answer outlive its model.
    """
    key = hashlib.sha256(msgspec.json.encode(kept_under)).hexdigest()
    return answers.ask(
        kind,
        study.answers.filter(key=key),
        answer_type,
        lambda: (Answer(study=study, key=key), make_work()),
        client=viewer.client,
        admit=lambda: limits.admit_question(viewer, aliases),
        wait=BRIEF_WAIT_SECONDS,
    )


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
