"""A stored list read in batches is the list itself, whatever its strings hold."""

from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from inference.format import lazy
from inference.format.parts import pack
from inference.format.trace import Choice, Distribution, Token

TEXTS = st.lists(st.sampled_from(["},{", '"', "token_id", '},{"model":', "\\", "]", "😊"])).map("".join)
TOKENS = st.lists(st.builds(Token, st.none(), TEXTS, TEXTS))
LISTED = TEXTS.map(
    lambda text: Choice(reported=Distribution([1, 2], [text, text], [0.5, 0.5], bytes={0: "ff"}))
)
LISTS = st.tuples(st.just(Token), TOKENS) | st.tuples(st.just(Choice), st.lists(LISTED | st.just(Choice())))


@given(listed=LISTS, batch=st.integers(1, 300), start=st.integers(0, 9), end=st.integers(0, 12))
def test_any_slice_reads_back(listed, batch, start, end):
    kind, items = listed
    blob = pack(items, list[kind])
    with mock.patch.multiple(lazy, BUFFER_BYTES=batch, OFFSET_STRIDE=batch % 4 + 1):
        for packed in (lazy.PackedList(blob, kind), lazy.PackedList(blob, kind, lazy.item_offsets(blob))):
            assert (packed[start:end], len(packed), list(packed)) == (items[start:end], len(items), items)
