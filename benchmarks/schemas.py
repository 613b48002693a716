"""What a schema costs: the same number of tokens from the engine, with `response_format` and without."""

import argparse
import time
from functools import partial
from typing import Any

from benchmarks.harness import interleaved
from inference.catalog import Catalog
from inference.engine import run
from inference.loading import ModelPool
from inference.network.model import LoadedModel
from inference.params import parse_params
from inference.requests import Finished, Request
from tests.support.schemas import closed, format_of

MODELS = ("gpt2", "smollm2-135m-instruct")
PROMPT = "List the people of a small village as JSON, with each one's name, age, mood and story."
PERSON = closed(
    {
        "name": {"type": "string", "maxLength": 30},
        "age": {"type": "integer", "minimum": 0, "maximum": 120},
        "mood": {"enum": ["glad", "sad", "cross"]},
        "story": {"type": "string"},
    }
)
# No answer ends before its length limit.
PEOPLE = {"type": "array", "items": PERSON, "minItems": 1000}
TARGET = 1.1


def seconds(model: LoadedModel, fields: dict[str, Any], tokens: int, batch: int) -> float:
    body = {"prompt": PROMPT, "max_new_tokens": tokens, "probes": [], **fields}
    started = time.perf_counter()
    events = list(run(model, [Request(parse_params(body | {"seed": seed})) for seed in range(batch)]))
    spent = time.perf_counter() - started
    assert [len(one.trace.steps) for one in events if isinstance(one, Finished)] == [tokens] * batch
    return spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=7)
    options, pool = parser.parse_args(), ModelPool(Catalog.load())
    print(f"{options.tokens} tokens, no probes; median of {options.rounds} (target: at most {TARGET}×)")
    for alias in options.models:
        model = pool.get(alias)
        free = {"logit_bias": dict.fromkeys(model.spec.end_ids, -100)}
        requests = {"free": free, "schema": free | {"response_format": format_of(PEOPLE)}}
        first = seconds(model, requests["schema"], 1, 1)
        print(f"{alias}: the first schema after loading gives its first token in {first * 1000:.0f} ms")
        for batch in (1, 8):
            contenders = {
                name: partial(seconds, model, one, options.tokens, batch) for name, one in requests.items()
            }
            free_s, schema_s = interleaved(contenders, options.rounds).values()
            print(
                f"  batch of {batch}: free {free_s:.2f} s, schema {schema_s:.2f} s, {schema_s / free_s:.3f}×"
            )


if __name__ == "__main__":
    main()
