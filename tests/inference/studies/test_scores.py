"""A study's rows against plain `transformers`, which scores each spelling by itself."""

import itertools
import tracemalloc

import pytest
import torch
import transformers

from inference.engine import make_trace
from inference.params import parse_params
from inference.requests import Request
from inference.studies import scoring
from inference.studies.running import run_rows
from inference.studies.summary import summarize_rows
from tests.support.reference import plain_logits, plain_model
from tests.support.studies import COMPLAINTS, define
from tests.support.tiny_models import TEXT

# Of many lengths. The last is long enough to get a cache of its own.
TEXTS = ["cat", "the dog had a nap", "a", "on the log", TEXT[:70] + " xyzzy qwv jkq fgb zyx"]
LABELS = {"cat": [" cat", " the cat.", " the dog."], "own": [" {{word}}.", "\n{{word}}"], "mat": ["zzz", "q"]}


def rows_of(model, definition, variant, cases):
    rows = [row for batch in run_rows(model, definition, variant, enumerate(cases)) for row in batch]
    assert sorted(row.case for row in rows) == list(range(len(cases)))
    return sorted(rows, key=lambda row: row.case)


def one_by_one(network, prompt_ids, spellings):
    totals = []
    for ids in spellings:
        logprobs = plain_logits(network, prompt_ids + ids).log_softmax(-1)[len(prompt_ids) - 1 : -1]
        totals.append(logprobs[range(len(ids)), ids].sum())
    return torch.stack(totals).logsumexp(0).item()


def tiny_study(**variant):
    cases = [
        {"text": text, "word": word}
        for text, word in zip(TEXTS, ["log", "nap", "mat", "a", "had"], strict=True)
    ]
    return {
        "cases": cases,
        "variants": [{"prompt": "the cat sat on {{text}} and", **variant}],
        "labels": LABELS,
    }


# With a cached opening, a sliding window, a capped output, no cache, and an output that the lens cannot read.
@pytest.mark.parametrize("family", ["gpt2", "qwen2", "gemma2", "lfm2", "opt"])
def test_labels_equal_their_spellings_scored_one_by_one(load, tiny_catalog, family, monkeypatch):
    monkeypatch.setattr(scoring, "BATCH_TOKENS", 100)
    model = load(f"tiny-{family}")
    definition, cases = define(tiny_catalog, tiny_study(model=f"tiny-{family}"))
    folder = model.spec.files.folder
    network, tokenizer = plain_model(folder), transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    for row, (text, word) in zip(rows_of(model, definition, 0, cases), cases, strict=True):
        prompt_ids = tokenizer.encode(f"the cat sat on {text} and")
        for name, spellings in LABELS.items():
            ids = [tokenizer.encode(spelling.replace("{{word}}", word)) for spelling in spellings]
            assert row.logprobs[name] == pytest.approx(one_by_one(network, prompt_ids, ids), abs=2e-4)


def test_variants_on_a_base_model_and_a_chat_model(pool):
    chat = {
        "model": "smollm2-135m-instruct",
        "messages": [{"role": "user", "content": "{{text}} A complaint?"}],
    }
    labels = {"yes": [" yes", "Yes", " Affirmative"], "no": [" no", "No", " not at all"]}
    study = COMPLAINTS | {"variants": [COMPLAINTS["variants"][0], chat], "labels": labels}
    definition, cases = define(pool.catalog, study | {"cases": study["cases"][:2]})
    for variant, alias in enumerate(["gpt2", chat["model"]]):
        model = pool.get(alias)
        network = plain_model(model.spec.files.folder, torch.float32)
        tokenizer = transformers.AutoTokenizer.from_pretrained(model.spec.files.folder)
        for row, (text, right) in zip(rows_of(model, definition, variant, cases), cases, strict=True):
            asked = [{"role": "user", "content": f"{text} A complaint?"}]
            ids = tokenizer.encode(
                tokenizer.apply_chat_template(asked, add_generation_prompt=True, tokenize=False)
                if variant
                else f"Message: {text}\nComplaint?"
            )
            wanted = {
                name: one_by_one(network, ids, map(tokenizer.encode, own)) for name, own in labels.items()
            }
            (wrong,) = labels.keys() - {right}
            assert row.logprobs == pytest.approx(wanted, abs=2e-4)
            assert row.margin == pytest.approx(wanted[right] - wanted[wrong], abs=4e-4)
            assert (row.predicted, row.correct) == (
                max(wanted, key=wanted.get),
                wanted[right] > wanted[wrong],
            )
            assert row.coverage == pytest.approx(
                torch.tensor([*wanted.values()]).exp().sum().item(), rel=1e-3
            )
            assert row.top_token == tokenizer.decode(plain_logits(network, ids)[-1].argmax())


def test_a_variants_ablations_and_edits_hold_in_the_cached_opening_too(load, tiny_catalog):
    steering = {
        "op": "add",
        "site": "resid_pre",
        "layer": 1,
        "plus": ["cat"],
        "minus": ["dog"],
        "strength": 3,
    }
    fields = {"model": "tiny-llama", "ablate": [{"layer": 0, "head": 1}], "edits": [steering]}
    definition, cases = define(
        tiny_catalog, tiny_study(**fields) | {"labels": {"a": [" the cat"], "b": [" a"]}}
    )
    model = load("tiny-llama")
    for row, (text, _) in zip(rows_of(model, definition, 0, cases), cases, strict=True):
        scored = {"prompt": f"the cat sat on {text} and", "continuation": " the cat", "probes": []}
        trace = make_trace(model, Request(parse_params(fields | scored)))
        assert row.logprobs["a"] == pytest.approx(sum(step.logprob for step in trace.steps), abs=2e-4)


def test_a_case_with_no_room_for_its_longest_spelling_fails_alone(load, tiny_catalog):
    cases = [{"text": "q" * length} for length in (125, 126, 500)]
    study = {"cases": cases, "variants": [{"model": "tiny-gpt2", "prompt": "{{text}}"}]}
    definition, cases = define(tiny_catalog, study | {"labels": {"a": ["zzz"], "b": ["x"]}})
    rows = rows_of(load("tiny-gpt2"), definition, 0, cases)
    assert [row.error and row.error.code for row in rows] == [None, "prompt_too_long", "prompt_too_long"]


def test_a_generated_row_is_the_trace_of_its_request(load, tiny_catalog):
    fields = {"model": "tiny-gpt2", "max_new_tokens": 6, "seed": 5}
    definition, cases = define(tiny_catalog, tiny_study(**fields) | {"labels": None})
    model = load("tiny-gpt2")
    for row, (text, _) in zip(rows_of(model, definition, 0, cases), cases, strict=True):
        trace = make_trace(model, Request(parse_params(fields | {"prompt": f"the cat sat on {text} and"})))
        ids = [token.token_id for token in trace.tokens]
        assert [token.token_id for token in row.tokens] == ids[len(trace.prompt_tokens) :]
        logprobs = plain_logits(plain_model(model.spec.files.folder), ids[:-1]).log_softmax(-1)
        chosen = logprobs[range(len(ids) - 1), ids[1:]][-len(row.tokens) :]
        assert row.perplexity == pytest.approx((-chosen.mean()).exp().item(), rel=1e-4)
        assert row.least_likely_token == row.tokens[chosen.argmin()]


def choices(*lines):
    """A multiple-choice study. Each line is a question, four options and the right one's letter."""
    return {
        "cases": [dict(zip(("q", *"abcd", "ans"), line.split(","), strict=True)) for line in lines],
        "variants": [{"model": "tiny-gpt2", "prompt": "{{q}}"}],
        "labels": {name.upper(): [f" {{{{{name}}}}}"] for name in "abcd"},
        "expected": "{{ans}}",
    }


def test_an_empty_option_takes_no_part_in_its_row(load, tiny_catalog):
    definition, cases = define(tiny_catalog, choices("the,cat sat on,dog had a,log and a, ,A"))
    model = load("tiny-gpt2")
    (row,), folder = rows_of(model, definition, 0, cases), model.spec.files.folder
    network, tokenizer = plain_model(folder), transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    wanted = {
        name: one_by_one(network, tokenizer.encode("the"), [tokenizer.encode(f" {text}")])
        for name, text in zip("ABC", cases[0][1:], strict=False)
    }
    assert one_by_one(network, tokenizer.encode("the"), [tokenizer.encode(" ")]) > max(wanted.values())
    assert row.logprobs == pytest.approx(wanted | {"D": None}, abs=2e-4)
    assert (row.predicted, list(row.spellings)) == (max(wanted, key=wanted.get), ["A", "B", "C"])
    assert row.margin == pytest.approx(wanted["A"] - max(wanted["B"], wanted["C"]), abs=4e-4)


def test_a_repeated_option_fails_alone_and_a_blank_expected_is_only_left_out(load, tiny_catalog):
    study = choices(
        "a,cat,cat,dog,log,C",
        "a,cat,mat,dog,log,A",
        "a,the cat,the cat sat,dog,log,C",
        "a,cat,mat,dog,,D",
        "a,cat,mat,dog,log, ",
    )
    definition, cases = define(tiny_catalog, study)
    rows = rows_of(load("tiny-gpt2"), definition, 0, cases)
    codes = ["overlapping_labels", None, "overlapping_labels", "empty_option", None]
    assert [row.error and row.error.code for row in rows] == codes
    assert (rows[4].predicted, rows[4].correct) == (rows[1].predicted, None)
    (variant,) = summarize_rows(definition, rows).variants
    assert (variant.graded, variant.ungraded, variant.accuracy) == (4, 1, rows[1].correct / 4)


def test_rows_come_in_the_order_of_their_cases_and_not_short_or_failed_ones_first(
    load, tiny_catalog, monkeypatch
):
    monkeypatch.setattr(scoring, "BATCH_TOKENS", 30)
    cases = [{"text": "q" * length} for length in (50, 40, 500, 2, 30, 1, 45, 3, 500)]
    study = {"cases": cases, "variants": [{"model": "tiny-gpt2", "prompt": "{{text}}"}]}
    definition, cases = define(tiny_catalog, study | {"labels": {"a": ["z"], "b": ["x"]}})
    batches = list(run_rows(load("tiny-gpt2"), definition, 0, enumerate(cases)))
    assert [row.case for batch in batches for row in batch] == list(range(9)) and len(batches) > 3


@pytest.mark.parametrize("family", ["gpt2", "lfm2"])
def test_a_long_row_that_is_stopped_after_every_batch_still_ends_with_the_same_numbers(
    load, tiny_catalog, family, monkeypatch
):
    monkeypatch.setattr(scoring, "BATCH_TOKENS", 20)
    labels = {name: [f"{name} {{{{text}}}}"] for name in "qwzxjk"}
    study = {"cases": [{"text": TEXT[:40]}], "variants": [{"model": f"tiny-{family}", "prompt": "the cat"}]}
    definition, cases = define(tiny_catalog, study | {"labels": labels})
    model = load(f"tiny-{family}")
    firsts = (next(run_rows(model, definition, 0, enumerate(cases))) for _ in range(6))
    stops, (row,) = next((count, rows) for count, rows in enumerate(firsts) if rows)
    folder = model.spec.files.folder
    network, tokenizer = plain_model(folder), transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    wanted = {
        name: one_by_one(network, tokenizer.encode("the cat"), [tokenizer.encode(f"{name} {TEXT[:40]}")])
        for name in labels
    }
    assert stops > 1 and row.logprobs == pytest.approx(wanted, abs=2e-4)


def test_a_rows_memory_grows_only_with_the_tokens_of_its_spellings():
    spellings = {str(n): {tuple(itertools.repeat(n, 1000)): ""} for n in range(20)}
    tracemalloc.start()
    assert len(scoring.Scored(0, [1], spellings).root.following) == 20
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 1000 * 500
