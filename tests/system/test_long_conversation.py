"""A conversation of 6,000 tokens on a real model, with default settings."""

import math

import pytest
from playwright.sync_api import expect

from tests.support.chromium import BROWSER_NAMES, DESKTOP, FLAGS, HEADLESS_SHELL
from tests.support.needs import program
from tests.support.stack import Stack
from tests.support.views import read, readout

MODEL = "smollm2-135m-instruct"
PATIENCE_MS = 180_000


def conversation():
    turns = [
        (f"Crate {n} holds {n * 7 % 90} kilos of apples. Please note that.", f"I have noted crate {n}.")
        for n in range(158)
    ]
    said = [text for turn in turns for text in turn] + ["What does crate 3 hold?"]
    return [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(said)]


def test_layers_and_attention_show_for_the_last_token_of_a_long_conversation(tmp_path, playwright):
    chromium = program(HEADLESS_SHELL, *BROWSER_NAMES)
    with (
        Stack(tmp_path, HEATMAP_DEFAULT_MODEL=MODEL) as site,
        playwright.chromium.launch(executable_path=chromium, args=FLAGS) as browser,
    ):
        trace = site.make_trace(messages=conversation(), seed=1)
        last = len(read(site, trace, "parts/prompt_tokens")) + len(trace["steps"]) - 1
        assert last >= 6000 and trace["params"]["probes"] == []

        page, errors = browser.new_page(base_url=site.url, **DESKTOP), []
        page.on("pageerror", errors.append)
        page.goto(f"{trace['url']}?token={last}&view=layers")
        step = f"(step {len(trace['steps']) - 1})"
        expect(readout(page, "Each layer's first choice")).to_contain_text(step, timeout=PATIENCE_MS)
        page.goto(f"{trace['url']}?token={last}&view=attention")
        attended = page.locator("#views .attended")
        expect(attended).to_contain_text("Looks at", timeout=PATIENCE_MS)
        # The first token is far outside the page's window.
        expect(attended).to_contain_text("<|im_start|>", timeout=PATIENCE_MS)
        page.get_by_label("Head", exact=True).select_option("3")
        expect(readout(page, "Attention matrix")).to_contain_text(
            f"(position {last - 1:d})", timeout=PATIENCE_MS
        )
        assert errors == []

        lens = read(site, trace, "parts/lens", start=last)
        assert math.log(lens["selected_prob"][0][-1]) == pytest.approx(
            trace["steps"][-1]["logprob"], abs=1e-3
        )
