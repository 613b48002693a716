"""The lens, attention and activations of a range of tokens, against plain `transformers`."""

import msgspec
import pytest
import torch

from inference.answers import answer
from inference.catalog import Catalog, CatalogEntry
from inference.errors import InvalidInput, Unsupported
from inference.format.archive import KeptAnswer, Saved, write_archive
from inference.format.readers import read_file
from inference.format.readers.limits import BadFile
from inference.loading import ModelPool
from inference.params import PROBES, parse_params
from inference.plan import plan
from inference.questions import AttentionQuestion, Sequence
from inference.questions.parts import (
    PART_QUESTIONS,
    ActivationSummaryQuestion,
    AttentionSummaryQuestion,
    LensQuestion,
)
from inference.requests import CacheScope, Limits, Request
from tests.support.reference import Reference
from tests.support.tiny_models import save_tiny_model
from tests.support.tracing import assert_near, ids_of, trace_of

LENGTH = 600
ABLATE = [{"layer": 0, "head": 1, "from_position": 200}]
MINE = CacheScope(frozenset({"me"}), frozenset({"me"}))
# At the start, after an opening that is too short to be kept, across a block of queries, and the last token.
RANGES = [(1, 12), (40, 44), (290, 560), (LENGTH - 1, LENGTH)]


@pytest.fixture(scope="module", params=["llama", "gemma2"])
def long(request, tmp_path_factory):
    """A trace that stores no probes, its pool, and the exact numbers. Gemma 2 has sliding windows."""
    folder = save_tiny_model(request.param, tmp_path_factory.mktemp("long"), max_position_embeddings=8192)
    pool = ModelPool(Catalog.load().with_entry(CatalogEntry("long", request.param, path=folder)))
    ids = torch.randint(10, 250, (LENGTH,), generator=torch.Generator().manual_seed(0)).tolist()
    fields = {"prompt": None, "prompt_token_ids": ids[:-2], "continuation_token_ids": ids[-2:]}
    trace = trace_of(pool.get("long"), **fields, ablate=ABLATE)
    return trace, pool, Reference(folder, ids, ablate=ABLATE)


def ask(long, kind, **query):
    trace, pool, _ = long
    return answer(kind.about(trace, **query), pool, scope=MINE)


@pytest.mark.parametrize(("start", "end"), RANGES)
def test_a_range_of_the_lens_is_exact(long, start, end):
    trace, _, exact = long
    lens, ids = ask(long, LensQuestion, start=start, end=end), torch.tensor(ids_of(trace)[start:end])
    probs = torch.stack([exact.lens_probs(layer)[start - 1 : end - 1] for layer in lens.layers], dim=1)
    assert (lens.first_token, lens.layers) == (start, [0, 1, 2])
    assert_near(lens.top_probs, probs.topk(8).values, 1e-4)
    assert_near(lens.top_probs, probs.gather(2, torch.tensor(lens.top_ids)), 1e-4)
    assert_near(lens.selected_prob, probs[range(end - start), :, ids], 1e-4)


@pytest.mark.parametrize(("start", "end"), RANGES)
def test_a_range_of_activations_is_exact(long, start, end):
    found, seen = ask(long, ActivationSummaryQuestion, start=start, end=end), long[2].seen
    norms = [torch.stack(seen[name], dim=1)[start - 1 : end - 1].norm(dim=-1) for name in found.submodules]
    assert found.first_token == start
    assert_near(found.l2_norm, torch.stack(norms, dim=2), 1e-4, relative=1e-4)


@pytest.mark.parametrize(("start", "end"), RANGES)
def test_a_range_of_attention_is_exact(long, start, end):
    found, exact = ask(long, AttentionSummaryQuestion, start=start, end=end), long[2]
    assert (found.first_token, len(found.entropy)) == (start, end - start)
    for token in {start, min(start + 3, end - 1), end - 1}:
        for layer in found.layers:
            for name, value in exact.attention_at(layer, token - 1).items():
                assert_near(
                    getattr(found, name)[token - start][layer], value, 1e-2 if "angle" in name else 1e-3
                )
            keys, weights = (top[token - start][layer] for top in (found.top_positions, found.top_weights))
            mean = exact.seen["weights"][layer][:, token - 1].mean(0)
            assert len(set(keys)) == min(8, token) and max(keys) < token
            assert_near(weights, mean[keys], 1e-4)
            assert_near(weights, mean.topk(len(keys)).values, 1e-4)


@pytest.mark.parametrize(("start", "end"), [(1, 100), (290, 560)])
def test_a_long_texts_head_scores_cover_the_range_and_say_so(long, start, end):
    scores, ids = ask(long, AttentionSummaryQuestion, start=start, end=end).head_scores, ids_of(long[0])
    weights, rows = torch.stack(long[2].seen["weights"]), range(max(1, start - 1), end - 1)
    follows = {p: [key + 1 for key in range(p) if ids[key] == ids[p]] for p in rows}
    induction = [weights[:, :, p, keys].sum(-1) for p, keys in follows.items() if keys]
    assert scores.tokens == (start, end)
    assert_near(scores.sink, weights[:, :, rows, 0].mean(-1), 1e-4)
    assert_near(scores.previous_token, weights[:, :, rows, [p - 1 for p in rows]].mean(-1), 1e-4)
    assert_near(scores.entropy, torch.special.entr(weights[:, :, rows]).sum(-1).mean(-1), 1e-3)
    assert_near(scores.induction, torch.stack(induction).mean(0), 1e-4)


@pytest.mark.parametrize(("start", "end"), [(0, 1), *RANGES, (590, 10**6)])
def test_rows_of_a_heads_matrix_are_those_of_the_whole(long, start, end):
    found = ask(long, AttentionQuestion, layer=1, head=2, start=start, end=end)
    assert (found.start, len(found.tokens)) == (start, LENGTH)
    assert_near(found.matrix, long[2].seen["weights"][1][2, start:end], 1e-4)


@pytest.mark.parametrize("alias", ["tiny-gpt2", "tiny-lfm2"])
def test_asking_later_gives_what_would_have_been_stored(load, pool_for, alias):
    steer = {"op": "add", "site": "resid_pre", "layer": 1, "plus": [[3, 4]], "minus": [[9]], "strength": 2}
    fields = {"layers": [1, 2], "lens_final_norm": False, "edits": [steer]}
    stored, bare = (trace_of(load(alias), probes=probes, **fields) for probes in (list(PROBES), []))
    for name, kind in PART_QUESTIONS.items():
        found, expected = answer(kind.about(bare), pool_for(alias)), getattr(stored, name)
        table = "l2_norm" if name == "activations" else "entropy"
        assert (found.first_token, found.layers) == (1, expected.layers)
        assert_near(getattr(found, table), getattr(expected, table), 1e-4, relative=1e-4)
    some = answer(AttentionSummaryQuestion.about(bare, start=3, end=5), pool_for(alias))
    assert some.head_scores == stored.attention.head_scores


def test_layers_with_no_attention_are_refused_before_any_work(load):
    with pytest.raises(Unsupported, match="None of the layers"):
        AttentionSummaryQuestion.about(trace_of(load("tiny-lfm2"), layers=[0]))


def test_a_whole_matrix_keeps_the_key_that_it_was_stored_under():
    assert msgspec.json.encode(AttentionQuestion(Sequence("gpt2", [1, 2]), 5, 3)) == (
        b'{"ask":"attention","sequence":{"model":"gpt2","ids":[1,2],"revision":null,"ablate":[],"edits":[]},'
        b'"layer":5,"head":3}'
    )


@pytest.mark.parametrize(
    ("kind", "query", "cause"),
    [
        (LensQuestion, {"start": 5, "end": 5}, "at least one of the tokens 1 to 599"),
        (LensQuestion, {"end": 1}, "at least one of the tokens"),
        (LensQuestion, {}, "at most 175 tokens at a time"),
        (AttentionQuestion, {"layer": 0, "head": 0, "start": LENGTH}, "at least one of the rows 0 to 599"),
        (AttentionQuestion, {"layer": 0, "head": 0}, "at most 16 rows at a time"),
    ],
)
def test_a_range_that_is_empty_or_too_large_says_what_to_ask_for(long, kind, query, cause):
    with pytest.raises(InvalidInput, match=cause):
        kind.about(long[0], **query).check(long[0].info.shape, Limits(max_numbers=10_000))


def test_an_archive_carries_ranges_and_refuses_one_that_is_not_whole(long):
    trace, pool, _ = long
    questions = [kind.about(trace, start=590, end=594) for kind in PART_QUESTIONS.values()]
    questions.append(AttentionQuestion.about(trace, layer=0, head=0, start=590, end=594))
    kept = [KeptAnswer(one, msgspec.Raw(msgspec.json.encode(answer(one, pool)))) for one in questions]
    assert read_file(write_archive(Saved(trace, answers=kept))).traces[0].answers == kept
    for one in kept:
        for wrong in ({"end": 595}, {"start": 591, "end": 595}):
            forged = KeptAnswer(msgspec.structs.replace(one.question, **wrong), one.json)
            with pytest.raises(BadFile, match="not consistent"):
                read_file(write_archive(Saved(trace, answers=[forged])))


@pytest.mark.parametrize(
    ("prompt", "fields", "limits", "stored"),
    [
        (1536, {"max_new_tokens": 512}, Limits(), PROBES),
        (1537, {"max_new_tokens": 512}, Limits(), ()),
        (10, {"max_new_tokens": 513}, Limits(), ()),
        (10, {"continuation_token_ids": [7] * 600}, Limits(), PROBES),
        (90, {"max_new_tokens": 10}, Limits(max_numbers=50_000), ()),
        (3000, {"probes": list(PROBES)}, Limits(), PROBES),
        (3000, {"probes": ["attention"]}, Limits(), ("attention",)),
    ],
)
def test_a_long_trace_stores_only_the_probes_that_it_names(long, prompt, fields, limits, stored):
    params = parse_params({"prompt_token_ids": [7] * prompt} | fields)
    request = Request(params, names_probes="probes" in fields)
    assert plan(request, long[1].get("long").spec, limits).params.probes == stored
