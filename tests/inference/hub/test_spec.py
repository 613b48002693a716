import gc
import weakref
from dataclasses import replace

from inference.catalog import Catalog
from inference.hub.spec import read_spec

ENTRIES = Catalog.load().entries


def test_four_models_in_use_are_each_read_once():
    entries = [ENTRIES[alias] for alias in ("gpt2", "distilgpt2", "smollm2-135m-instruct", "pythia-70m")]
    first = [read_spec(entry) for entry in entries]

    assert all(read_spec(entry) is spec for entry, spec in zip(entries, first, strict=True))


def test_of_many_models_only_the_latest_tokenizers_stay_in_memory():
    entries = [replace(ENTRIES["gpt2"], alias=f"copy-{number}") for number in range(9)]
    encoders = [weakref.ref(read_spec(entry).encoder) for entry in entries]
    gc.collect()

    assert [encoder() is not None for encoder in encoders] == [False] + [True] * 8
