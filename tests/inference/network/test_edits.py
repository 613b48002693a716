"""Edits at every site, in replay and in both decoders, against plain hooks on the whole forward pass."""

import copy

import pytest
import torch

from inference.errors import Unsupported
from inference.network.architecture import Block
from inference.network.edits import TensorEdit
from inference.network.model import Row, never_cancel
from inference.network.prefix import CachedPrefix
from inference.network.replay import Start, replay
from inference.params.edits import SITES
from inference.probes.lens import lens_logits
from tests.support.plain_edits import edited_logits
from tests.support.reference import Reference, plain_logits, plain_model
from tests.support.tiny_models import pool_of, save_tiny_model
from tests.support.tracing import TINY, TINY_EXPERTS, assert_logprobs, assert_near, ids_of, trace_of

IDS = [5, 40, 7, 99, 40, 7, 200, 13, 21, 8]
pytestmark = pytest.mark.usefixtures("inference_mode")


@pytest.fixture
def inference_mode():
    with torch.inference_mode():
        yield


def edits_at(site, model):
    torch.manual_seed(1)
    if site == "neuron":
        return (
            TensorEdit(site, 0, positions=(8, 1), value=3 * torch.randn(2, 1), index=47),
            TensorEdit(site, 1, from_position=4, op="add", value=torch.tensor([2.0]), index=0),
            TensorEdit(site, 2, positions=(3,), index=5),
        )
    width, head = (model.architecture.head_dim, 2) if site == "head" else (32, None)
    return (
        TensorEdit(site, 0, head, positions=(8, 1), value=torch.randn(2, width)),
        TensorEdit(site, 1, head, from_position=4, op="add", value=torch.randn(width)),
        TensorEdit(site, 2, head, positions=(3,)),
    )


def replayed(model, rows, **resume):
    """Logits [batch, tokens, vocabulary]."""
    states = []
    replay(model.architecture, rows, [2], states.append, **resume)
    return lens_logits(model.architecture, states[0]["resid_post"])


def decoded(model, rows, prefilled):
    """Logits [batch, tokens, vocabulary], of which all but the first few come from single steps."""
    decoder = model.decoder([Row(r.ids[:prefilled], len(IDS), r.edits) for r in rows], never_cancel)
    start = torch.stack([torch.cat(list(decoder.prefill(row))) for row in range(len(rows))])
    steps = [decoder.step(dict.fromkeys(range(len(rows)), token_id)) for token_id in IDS[prefilled:]]
    return torch.cat([start, torch.stack(steps, dim=1)], dim=1)


@pytest.mark.parametrize("alias", TINY + TINY_EXPERTS)
def test_each_rows_edits_act_alike_in_replay_and_decoding_and_on_no_other_row(load, alias, tuned):
    model = load(alias, tuned)
    sites = [site for site in SITES if site != "neuron" or alias not in TINY_EXPERTS]
    rows = [*(Row(IDS, edits=edits_at(site, model)) for site in sites), Row(IDS)]
    exact = torch.stack([edited_logits(model.spec.files.folder, IDS, row.edits) for row in rows])
    assert model.capabilities.sites == set(sites)
    assert (exact[:-1] - exact[-1]).abs().amax(dim=(1, 2)).min() > 0.05
    assert_near(replayed(model, rows), exact, 2e-4)
    assert_near(decoded(model, rows, prefilled=6), exact, 2e-4)


@pytest.mark.parametrize("alias", ["tiny-gpt2", "tiny-gemma2", "tiny-granite"])
def test_a_site_reads_what_an_edit_set_it_to(load, alias):
    model, value, states = load(alias), torch.linspace(-1, 1, 32), []
    sites = [site for site in SITES if site not in ("head", "neuron")]
    rows = [Row(IDS, edits=(TensorEdit(site, 1, positions=(4,), value=value),)) for site in sites]
    replay(model.architecture, rows, [1], states.append)
    for row, site in enumerate(sites):
        assert_near(states[0][site][row, 4], value, 1e-6)


@pytest.mark.parametrize("alias", TINY + TINY_EXPERTS)
def test_rows_of_any_length_can_start_at_a_later_layer_after_a_cached_prefix(load, alias):
    model, folder = load(alias), load(alias).spec.files.folder
    prefix = CachedPrefix()
    replay(model.architecture, [Row(IDS)], range(3), prefix.add)
    start = Start(1, Reference(folder, IDS).seen["resid_pre"][1][None, 6:].float())
    patched = [Row(IDS, edits=(TensorEdit("mlp_out", 1, positions=(7,)),)), Row(IDS[:8]), Row(IDS)]
    reworded = [Row([*IDS[:6], 3]), Row([*IDS[:6], 90, 91, 92])]
    assert model.capabilities.can_resume
    for rows, resume in ((patched, {"start": start}), (reworded, {})):
        for row, logits in zip(rows, replayed(model, rows, prefix=prefix.first(6), **resume), strict=True):
            exact = edited_logits(folder, row.ids, row.edits)[6:]
            assert_near(logits[: len(exact)], exact, 2e-4)
    assert_near(replayed(model, [Row(IDS)])[0], edited_logits(folder, IDS, ()), 2e-4)


@pytest.mark.parametrize("alias", ["tiny-gemma4_text", "tiny-lfm2"])
def test_layers_that_need_more_than_the_stream_and_their_own_keys_cannot_be_resumed(load, alias):
    assert not load(alias).capabilities.can_resume


@pytest.mark.parametrize(
    ("family", "mlps"),
    [
        ("bloom", ["transformer.h.1.mlp"]),
        ("gpt_oss", ["model.layers.1.mlp"]),
        ("gemma4_text", ["model.layers.1.mlp"]),
        ("granite_mamba", ["model.layers.1.block_sparse_moe", "model.layers.1.shared_mlp"]),
    ],
)
def test_an_ablated_mlp_equals_one_with_no_weights(load, family, mlps):
    model = load(f"tiny-{family}")
    trace = trace_of(model, ablate=[{"layer": 1, "mlp": True}], probes=["activations"])
    network = copy.deepcopy(plain_model(model.spec.files.folder))
    for parameter in (p for name in mlps for p in network.get_submodule(name).parameters()):
        parameter.data.zero_()
    assert_logprobs(trace, plain_logits(network, ids_of(trace)))
    assert {row[1][2] for row in trace.activations.l2_norm} == {0}


def test_ablation_is_off_where_a_site_is_not_what_it_seems(tmp_path, monkeypatch):
    """BLOOM's MLP returns the whole stream, so a hook on the MLP itself would zero that."""
    monkeypatch.setattr(Block, "mlp_outputs", property(lambda block: block.mlps))
    model = pool_of(save_tiny_model("bloom", tmp_path)).get("mine")
    assert "mlp_out" not in model.capabilities.sites
    with pytest.raises(Unsupported, match="does not equal removing its weights"):
        trace_of(model, ablate=[{"layer": 1, "mlp": True}])
