"""Answering `inference.questions`. Each question names the probe that computes its answer."""

from contextlib import AbstractContextManager, nullcontext
from pkgutil import resolve_name
from typing import Any

import torch

from inference.loading import Models
from inference.network.devices import device_errors_explained
from inference.network.model import CancelCheck, LoadedModel, never_cancel
from inference.plan import check_sequence
from inference.probes.replayer import Replayer
from inference.probes.sweep import sweep_bytes
from inference.questions import Question, Sequence
from inference.requests import DEFAULT_LIMITS, NO_CACHE, CacheScope, Limits, SweepProgress


@torch.inference_mode()
def answer(
    question: Question,
    pool: Models,
    limits: Limits = DEFAULT_LIMITS,
    *,
    checkpoint: CancelCheck = never_cancel,
    progress: SweepProgress | None = None,
    scope: CacheScope = NO_CACHE,
) -> Any:
    """A value of `question.answer_type`. `checkpoint` is called between layers, and cancels by raising."""

    def load(sequence: Sequence) -> LoadedModel:
        model = pool.get(sequence.model, sequence.revision)
        check_sequence(sequence, model.spec.shape, limits)
        question.check(model.spec.shape, limits)
        model.require(question.capability)
        return model

    with device_errors_explained():
        replayer = Replayer(question.sequence, load, checkpoint, progress or SweepProgress(), scope)
        with _reserved(replayer) if question.is_sweep else nullcontext():
            return resolve_name(question.computed_by)(replayer, question)


def _reserved(replayer: Replayer) -> AbstractContextManager[None]:
    model = replayer.model
    return model.prefixes.reserve(sweep_bytes(model, len(replayer.sequence.ids)))
