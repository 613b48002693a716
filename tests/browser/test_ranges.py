"""Layers, Attention and Activations of a trace that stores no probes."""

from playwright.sync_api import expect

from tests.support.chromium import PHONE, assert_accessible
from tests.support.tiny_models import save_tiny_model
from tests.support.views import cells, open_view, read, readout, shown

LENS = "Each layer's first choice"


def test_views_fetch_the_tokens_in_sight_and_the_offline_file_keeps_them(new_page, site, tmp_path):
    ids = list(range(1000, 1200))
    fields = {"prompt_token_ids": ids[:-1], "continuation_token_ids": ids[-1:]}
    trace, page = site.make_trace(**fields, probes=[], layers=[0], min_k=1, max_k=1), new_page(**PHONE)
    open_view(page, f"{trace['url']}?view=activations")
    expect(page.locator("#part-range")).to_contain_text("Positions 128 to 199 are shown")
    norm = read(site, trace, "parts/activations", start=128, end=200)["l2_norm"][-1][0][1]
    expect(cells(page.locator("#views"), "resid_post").first).to_have_text(shown(norm))
    assert_accessible(page)
    page.get_by_role("button", name="Earlier tokens").click()
    expect(page.locator("#part-range")).to_contain_text("Positions 1 to 127 are shown")
    open_view(page, f"{trace['url']}?view=layers")
    expect(readout(page, LENS)).to_contain_text("(step 0)")

    (tmp_path / "trace.html").write_bytes(site.get(f"{trace['url']}offline.html").content)
    page = new_page(offline=True)
    open_view(page, f"{(tmp_path / 'trace.html').as_uri()}?view=layers")
    expect(readout(page, LENS)).to_contain_text("(step 0)")
    page.get_by_role("button", name="Earlier tokens").click()
    expect(page.locator("#views")).to_contain_text("This needs the model")


def test_a_notebooks_long_trace_shows_the_rows_that_were_asked_for(page, tmp_path):
    from traces.notebook import trace

    folder = save_tiny_model("llama", tmp_path / "model", max_position_embeddings=4096)
    ids = [10 + position % 97 for position in range(2100)]
    made = trace(model=folder, prompt_token_ids=ids[:-1], continuation_token_ids=ids[-1:], min_k=1, max_k=1)
    assert made.attention is None
    made.attention_summary(start=2090)
    row = made.attention_matrix(layer=2, head=1, start=2080).matrix[-2]
    (file,) = (path for path in made.save(tmp_path / "out") if path.suffix == ".html")

    open_view(page, f"{file.as_uri()}?view=attention&head=1")
    views = page.locator("#views")
    expect(views).to_contain_text("Each head's score over positions 2,090 to 2,099")
    expect(views).to_contain_text("Matrix of head 2.1, rows 2,080 to 2,099")
    strongest = f"(position {row.index(max(row))}) with {max(row):.2%}"
    expect(readout(page, "Attention matrix")).to_contain_text(strongest)
    page.get_by_label("Zoom out").check()
    expect(readout(page, "Attention matrix")).to_contain_text(f"{strongest}, the most in this 1 × 33 block")
