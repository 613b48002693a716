"""A study's rows against plain `transformers`, which scores each spelling by itself."""

import pytest
import torch
import transformers

from inference.engine import make_trace
from inference.params import parse_params
from inference.requests import Request
from inference.studies import scoring
from inference.studies.running import run_rows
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
