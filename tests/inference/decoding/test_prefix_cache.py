"""A prompt is read once, in pieces, and every number is still that of plain `transformers`."""

from contextlib import contextmanager
from unittest import mock

import pytest
import torch

from inference import engine
from inference.answers import answer
from inference.errors import InferenceFailed
from inference.loading import ModelPool
from inference.questions import AttributionQuestion, ProbabilitiesQuestion, Sequence
from inference.requests import CacheScope, Finished
from tests.support.reference import Reference, plain_logits, plain_model
from tests.support.tiny_models import HYBRIDS, UNLISTED
from tests.support.tracing import (
    PROMPT,
    TINY,
    TINY_EXPERTS,
    assert_exact,
    assert_logprobs,
    assert_near,
    ids_of,
    request_of,
)


def scope_of(*reads, writes=None):
    return CacheScope(frozenset(reads), frozenset(reads if writes is None else writes))


ANN = scope_of("ann")


@pytest.fixture(autouse=True)
def short_texts_count_as_long(monkeypatch):
    monkeypatch.setattr("inference.decoding.prefill.PIECE_TOKENS", 4)
    monkeypatch.setattr("inference.decoding.prefill.LOGITS_ROWS", 3)
    monkeypatch.setattr("inference.network.prefix_cache.FEWEST_TOKENS", 3)
    monkeypatch.setattr("inference.probes.replayer.FEWEST_TOKENS", 3)


@contextmanager
def counting_reads(model):
    """The list gets the number of tokens in each pass."""
    counts = []
    with model.architecture.embedding.register_forward_hook(
        lambda _, ids, out: counts.append(ids[0].numel())
    ):
        yield counts


def traces_of(model, scope, *requests):
    events = engine.run(model, list(requests), scopes=dict.fromkeys(range(len(requests)), scope))
    finished = sorted(
        (event for event in events if isinstance(event, Finished)), key=lambda event: event.index
    )
    return [event.trace for event in finished]


def by_ids(ids, **fields):
    return request_of(prompt=None, prompt_token_ids=ids, **fields)


def tokens_read(model, scope, request):
    with counting_reads(model) as counts:
        (trace,) = traces_of(model, scope, request)
    return sum(counts) - (len(trace.steps) - 1)


@pytest.mark.parametrize("alias", TINY + TINY_EXPERTS)
def test_the_next_turn_reads_only_what_is_new_and_gives_a_cold_runs_numbers(load, alias, tuned):
    model, scope = load(alias, tuned), scope_of(f"turns of {alias}")
    # The longer prompt pads the other's row.
    first, _ = traces_of(model, scope, request_of(), request_of(prompt=f"and so {PROMPT}", max_new_tokens=3))
    turn = by_ids([*ids_of(first), 40, 41, 42])
    with counting_reads(model) as counts:
        (warm,) = traces_of(model, scope, turn)
    (cold,) = traces_of(model, CacheScope(), turn)

    # The first turn's last token was drawn, and never read.
    assert sum(counts) == 1 + 3 + len(warm.steps) - 1
    assert ids_of(warm) == ids_of(cold)
    assert [token.text for token in warm.tokens] == [token.text for token in cold.tokens]
    exact = plain_logits(plain_model(model.spec.files.folder), ids_of(warm))
    assert_logprobs(warm, exact)
    for choice, probs in zip(warm.candidates[1:], exact.softmax(-1), strict=False):
        assert_near(choice.model.probs, probs[choice.model.token_ids], 1e-4)


@pytest.mark.parametrize("family", [*HYBRIDS, *UNLISTED])
def test_a_model_that_cannot_go_on_from_a_prefix_is_still_exact(load, family):
    model, scope = load(f"tiny-{family}"), scope_of(family)
    for _ in range(2):
        (trace,) = traces_of(model, scope, request_of())
        assert_logprobs(trace, plain_logits(plain_model(model.spec.files.folder), ids_of(trace)))
    assert_exact(model)


def test_other_candidate_settings_get_their_own_lists_without_another_pass(tiny_catalog):
    model = ModelPool(tiny_catalog).get("tiny-llama")
    traces_of(model, ANN, request_of(min_k=2, max_k=2))
    assert tokens_read(model, ANN, request_of(min_k=5, max_k=5)) == 0
    (trace,) = traces_of(model, ANN, request_of(min_k=3, max_k=3))
    assert {len(choice.model.probs) for choice in trace.candidates[1:]} == {3}


def test_a_text_serves_only_its_readers_and_only_as_far_as_they_read_it(tiny_catalog):
    model, ids = ModelPool(tiny_catalog).get("tiny-llama"), list(range(10, 30))
    traces_of(model, scope_of("ann", writes=["ann", "trace 1"]), by_ids(ids[:10], max_new_tokens=1))
    traces_of(model, ANN, by_ids(ids, max_new_tokens=1))

    assert tokens_read(model, scope_of("bob", writes=[]), by_ids(ids)) == 20
    assert tokens_read(model, scope_of("bob", "trace 1", writes=[]), by_ids(ids)) == 10
    assert tokens_read(model, ANN, by_ids(ids)) == 0


def test_an_edit_neither_uses_nor_leaves_the_keys_from_its_position_on(tiny_catalog, tuned):
    model, ids = ModelPool(tiny_catalog, tuned=tuned).get("tiny-llama"), list(range(10, 30))
    ablate, folder = [{"layer": 0, "head": 1, "from_position": 8}], model.spec.files.folder
    for edits in (ablate, [], ablate):
        (trace,) = traces_of(model, ANN, by_ids(ids, ablate=edits))
        assert_logprobs(trace, Reference(folder, ids_of(trace), ablate=edits).logits)
    assert tokens_read(model, ANN, by_ids(ids, ablate=ablate)) == 12


@pytest.mark.parametrize("alias", ["tiny-gpt2", "tiny-gemma2", "tiny-gpt_neox", "tiny-llama-bfloat16"])
def test_a_question_reads_only_its_own_position(load, pool_for, alias, tuned):
    model, scope, ids = load(alias, tuned), scope_of(f"questions of {alias}"), list(range(10, 30))
    exact = plain_logits(plain_model(model.spec.files.folder), ids)
    question = AttributionQuestion(Sequence(alias, ids), 18, 7, 11)
    for expected_reads in (19, 1):
        with counting_reads(model) as counts:
            shares = answer(question, pool_for(alias, tuned), scope=scope)
        assert sum(counts) == expected_reads
        logits = exact[18] if "gemma" not in alias else 3 * torch.atanh(exact[18] / 3)
        assert_near(shares.total, logits[7] - logits[11], 1e-4)
    with counting_reads(model) as counts:
        ranked = answer(
            ProbabilitiesQuestion(Sequence(alias, ids[:12]), [7]), pool_for(alias, tuned), scope=scope
        )
    assert counts == []
    assert_near(ranked.tokens[0].logprob, exact[11].log_softmax(-1)[7], 1e-4)


def test_cached_texts_make_way_for_running_ones_within_the_budget(tiny_catalog):
    weights = ModelPool(tiny_catalog, tuned=False).get("tiny-llama").nbytes
    # Keys and values take 384 bytes a token, and the stream 128.
    pool = ModelPool(tiny_catalog, tuned=False, memory_budget=weights + 60 * 512)
    model, short = pool.get("tiny-llama"), by_ids(list(range(10, 30)), max_new_tokens=1)
    traces_of(model, ANN, short)
    assert tokens_read(model, ANN, short) == 0

    traces_of(model, CacheScope(), by_ids(list(range(30, 100)), max_new_tokens=1))
    assert tokens_read(model, ANN, short) == 20
    with mock.patch("inference.network.prefix_cache.SMALL_BYTES", 0), pool.prefixes.reserve(50 * 512):
        assert pool.prefixes.fits(10 * 512) and not pool.prefixes.fits(11 * 512)


def test_a_text_whose_keys_could_never_fit_is_refused_with_the_sizes(load, monkeypatch):
    model = load("tiny-llama")
    monkeypatch.setattr("inference.network.devices.total_memory", lambda _: 700 * 10**6 + model.nbytes + 9000)
    assert traces_of(model, ANN, by_ids(list(range(10, 20))))
    with pytest.raises(InferenceFailed, match=r"too long.* has 0\.7 GB of memory"):
        traces_of(model, ANN, by_ids(list(range(10, 40))))
