"""A hybrid model's views, in an offline file, which spares the shared site another model."""

import pytest
from playwright.sync_api import expect

from tests.support.chromium import PHONE, assert_accessible
from tests.support.tiny_models import pool_of, save_tiny_model
from tests.support.views import cells, grid, open_view, readout, shown

NOTE = "Layers 0, 2 are Mamba layers, with no attention heads."


@pytest.fixture(scope="module")
def hybrid(tmp_path_factory):
    """The file's address, and the attribution of its token 3."""
    from inference.answers import answer
    from inference.format.parts import encoded_chunks
    from inference.params import PROBES
    from inference.questions import AttributionQuestion, Sequence
    from tests.support.tracing import ids_of, trace_of
    from traces.render.offline import offline_chunks

    folder = save_tiny_model("granite_mamba", tmp_path_factory.mktemp("hybrid"))
    pool = pool_of(folder)
    trace = trace_of(pool.get("mine"), probes=list(PROBES))
    question = AttributionQuestion(Sequence.of(trace), 2, ids_of(trace)[3])
    shares = answer(question, pool)
    parts = {name: encoded_chunks(getattr(trace, name)) for name in ("candidates", "attention")}
    chunks = offline_chunks(trace, "A hybrid", parts, [(question, encoded_chunks(shares))])
    (folder / "trace.html").write_bytes(b"".join(chunks))
    return (folder / "trace.html").as_uri(), shares


def test_attention_offers_only_the_layers_that_have_it(page, hybrid):
    open_view(page, f"{hybrid[0]}?view=attention&token=3")
    expect(page.get_by_text(NOTE)).to_be_visible()
    expect(page.get_by_label("Layer", exact=True).locator("option")).to_have_text(["1"])


def test_attribution_gives_the_other_layers_a_share_and_no_heads(new_page, hybrid):
    (address, shares), page = hybrid, new_page(**PHONE)
    open_view(page, f"{address}?view=parts&token=3&layer=2&head=5")
    expect(page.get_by_text(NOTE)).to_be_visible()
    expect(cells(page, "All mixers")).to_have_text(shown(sum(shares.mixers.values()), sign="+"))
    expect(readout(page, "Each part's share")).to_have_text(
        f"Layer 2, Mamba: {shown(shares.mixers[2], sign='+')}"
    )
    grid(page, "Each part's share").press("ArrowLeft")
    grid(page, "Each part's share").press("ArrowLeft")
    expect(readout(page, "Each part's share")).to_have_text("Layer 2, Mamba: it has no such part")
    assert_accessible(page)
