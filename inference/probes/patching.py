"""Activation patching: run the corrupted prompt with one activation copied from the clean run.

After Meng et al., "Locating and Editing Factual Associations in GPT" (arXiv:2202.05262). A patch changes
nothing in earlier layers or at earlier positions, so each cell starts where its patch is.
"""

from collections.abc import Iterator

from torch import Tensor

from inference.network.edits import TensorEdit
from inference.network.model import Row
from inference.probes.path_patching import PathRun
from inference.probes.replayer import Replayer
from inference.probes.sweep import BaseRun, Measure, Variation
from inference.questions.patching import ContrastQuestion, Patching, PatchingQuestion


def patching(replayer: Replayer, question: PatchingQuestion) -> Patching:
    model, site, length = replayer.model, question.site, question.token
    model.require_site(site)
    clean_row, corrupted_row, measure = contrast(replayer, question)
    clean = BaseRun(model, clean_row, measure, replayer.check_cancelled, keep=[site])
    layers, heads = len(model.architecture.blocks), model.architecture.num_heads
    columns = heads if site == "head" else length
    corrupted: BaseRun
    if question.to:
        corrupted = PathRun(model, corrupted_row, measure, replayer.check_cancelled, question.to)
        variations = list(corrupted.paths_from(clean, question.first_difference))
    else:
        corrupted = BaseRun(model, corrupted_row, measure, replayer.check_cancelled, keep=["resid_post"])
        variations = [
            Variation(
                cell=layer * columns + column,
                row=Row(corrupted_row.ids, edits=(*corrupted_row.edits, edit)),
                first_position=min(edit.positions or ()),
                first_layer=layer,
            )
            for (_, layer), values in clean.kept.items()
            for column, edit in _patches(question, layer, values, heads, is_last=layer == layers - 1)
        ]
    patched = corrupted.sweep(variations, replayer.progress)
    values = [
        [patched.get(layer * columns + column, corrupted.value) for column in range(columns)]
        if (site, layer) in clean.kept
        else []
        for layer in range(layers)
    ]
    return Patching(clean.value, corrupted.value, values)


def contrast(replayer: Replayer, question: ContrastQuestion) -> tuple[Row, Row, Measure]:
    """The clean and the corrupted text up to the token that is explained, and the measure of that token."""
    clean, corrupted = (
        Row(sequence.ids[: question.token], edits=replayer.of(sequence).edits())
        for sequence in question.sequences
    )
    return clean, corrupted, Measure([question.sequence.ids[question.token]], question.versus_token_id)


def _patches(
    question: PatchingQuestion, layer: int, clean: Tensor, heads: int, *, is_last: bool
) -> Iterator[tuple[int, TensorEdit]]:
    """A layer's edits by column, less those that cannot change the measure. `clean` is [tokens, width]."""
    site, first = question.site, question.first_difference
    if is_last and site != "resid_pre":
        # No attention follows, so nothing carries an earlier position to the last.
        first = max(first, question.token - 1)
    positions = tuple(range(first, question.token))
    if site != "head":
        yield from ((p, TensorEdit(site, layer, positions=(p,), value=clean[p])) for p in positions)
    elif positions:
        for head, values in enumerate(clean[first:].chunk(heads, dim=1)):
            yield head, TensorEdit(site, layer, head, positions, value=values)
