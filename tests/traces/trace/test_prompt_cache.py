"""A prompt is read once for those who may know it, and anew for everyone else."""

import secrets

import pytest
from django.contrib.auth.models import User

from tests.support.visitor import Visitor, route

MODEL = "pythia-70m"
LENGTH = 140


@pytest.fixture
def tokens_read(pool, run_jobs):
    """Call it to run the waiting jobs. It returns how many tokens the model read, its own steps aside."""

    def run():
        counts = []
        embedding = pool.get(MODEL).architecture.embedding
        with embedding.register_forward_hook(lambda _, ids, out: counts.append(ids[0].numel())):
            run_jobs()
        return sum(counts)

    return run


@pytest.fixture
def ids():
    """The pool outlives a test, and so do the texts in its cache."""
    return [100 + secrets.randbelow(1000), 100 + secrets.randbelow(1000), *range(102, 100 + LENGTH)]


def request_of(ids, **fields):
    return {"prompt": None, "prompt_token_ids": ids, "model": MODEL, "max_new_tokens": 1, **fields}


def ask_about_last_token(visitor, trace):
    response = visitor.get(route(trace, "attribution/"), step=0)
    assert response.status_code == 202, response.content


def test_a_browser_reads_its_own_opening_once_and_gets_the_same_numbers(db, ids, tokens_read):
    ann, bob = Visitor.browser(), Visitor.browser()
    ann.submit(**request_of(ids))
    assert tokens_read() == LENGTH
    warm = ann.submit(**request_of([*ids, 7, 8], temperature=0))
    assert tokens_read() == 2
    cold = bob.submit(**request_of([*ids, 7, 8], temperature=0))
    assert tokens_read() == LENGTH + 2
    warm_rows, cold_rows = ([*ann.detail(one)["prompt_tokens"], *ann.steps(one)][1:] for one in (warm, cold))
    assert [row["token_id"] for row in warm_rows] == [row["token_id"] for row in cold_rows]
    expected = pytest.approx([row["logprob"] for row in cold_rows], abs=2e-3)
    assert [row["logprob"] for row in warm_rows] == expected


def test_an_address_alone_gets_nothing_from_the_cache(api, ids, tokens_read):
    for _ in range(2):
        api.submit(**request_of(ids))
        assert tokens_read() == LENGTH


def test_an_accounts_prompt_serves_its_other_browser_but_not_this_one_after_signing_out(db, ids, tokens_read):
    laptop, phone, user = Visitor.browser(), Visitor.browser(), User.objects.create_user("ann")
    for device in (laptop, phone):
        device.client.force_login(user)
    laptop.submit(**request_of(ids))
    tokens_read()
    phone.submit(**request_of([*ids, 7]))
    assert tokens_read() == 1
    del laptop.client.cookies["sessionid"]
    laptop.submit(**request_of([*ids, 8]))
    assert tokens_read() == LENGTH + 1


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("branch/", {"step": 0, "token_id": 9, "max_new_tokens": 1}),
        ("rerun/", {"seed": 5}),
        ("continue/", {"max_new_tokens": 1}),
    ],
)
def test_whatever_is_derived_from_a_trace_reuses_it_with_no_cookie(api, ids, tokens_read, path, body):
    trace = api.submit(**request_of(ids))
    tokens_read()
    api.queue(route(trace, path), body)
    assert tokens_read() <= 2


def test_samples_that_take_several_batches_read_their_prompt_once(api, ids, tokens_read, settings):
    settings.HEATMAP_BATCH_TOKENS = LENGTH + 1
    api.queue("/api/batches/", request_of(ids, samples=3, probes=[]))
    assert tokens_read() == LENGTH


def test_a_stranger_reaches_a_public_trace_and_nothing_else_of_its_owners(db, ids, tokens_read):
    ann, stranger, secret = Visitor.browser(), Visitor.browser(), list(range(300, 320))
    public = ann.submit(**request_of(ids, visibility="public"))
    tokens_read()
    ann.submit(**request_of([*ids, *secret], visibility="private"))
    tokens_read()
    ask_about_last_token(stranger, public)
    assert tokens_read() <= 1
    guess = {"step": 0, "token_id": secret[0], "max_new_tokens": 1}
    stranger.queue(route(public, "branch/"), guess)
    assert tokens_read() == 1
    stranger.submit(**request_of([*ids, *secret]))
    assert tokens_read() == len(secret) - 1
