"""The keys and values of recent texts, so that a long prompt is read once.

A quick answer shows that a prompt was read before. So each text serves only the readers of its `CacheScope`.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from inference.format.prefixes import shared_length
from inference.format.trace import Choice, Token
from inference.network.prefix import CachedPrefix
from inference.requests import CacheScope

# A shorter text is read in about the time that copying its keys would take.
FEWEST_TOKENS = 128
# So that a worker with a large budget does not fill it with texts that nobody comes back to.
MOST_TOKENS = 16_384
# Work of this size may run beside other work, whatever the budget.
SMALL_BYTES = 128 * 2**20


@dataclass(frozen=True)
class Opening:
    """A text's first ids, read with no edit, and the rows that a trace stored for those of its prompt."""

    ids: list[int]
    prefix: CachedPrefix
    rows: Sequence[tuple[Token, Choice]] = ()
    # The settings that decided how many candidates the rows list.
    row_settings: Hashable = None

    def first(self, count: int) -> "Opening":
        return replace(self, ids=self.ids[:count], prefix=self.prefix.first(count), rows=self.rows[:count])


@dataclass(eq=False)
class _Entry:
    model: Hashable
    opening: Opening
    # How many of its ids each reader may use.
    readers: dict[str, int]


@dataclass
class PrefixCache:
    """`room` gives the bytes that running, paused and cached keys and values share. Cached ones go first."""

    room: Callable[[], int] = lambda: 0
    _entries: list[_Entry] = field(default_factory=list)
    _reserved: int = 0

    def find(self, model: Hashable, scope: CacheScope, ids: list[int]) -> Opening | None:
        """The longest opening of `ids` that this scope may use."""

        def usable(entry: _Entry) -> int:
            allowed = max((entry.readers.get(reader, 0) for reader in scope.reads), default=0)
            return (
                min(allowed, shared_length(entry.opening.ids, ids)) if allowed and entry.model == model else 0
            )

        best = max(reversed(self._entries), key=usable, default=None)
        if best is None or (count := usable(best)) < FEWEST_TOKENS:
            return None
        self._entries.remove(best)
        self._entries.append(best)
        return best.opening.first(count)

    def wants(self, scope: CacheScope, tokens: int) -> bool:
        return bool(scope.writes) and FEWEST_TOKENS <= tokens <= MOST_TOKENS and self.room() > 0

    def keep(self, model: Hashable, scope: CacheScope, opening: Opening) -> None:
        """It replaces the texts that it continues, and serves their readers as far as those went."""
        entry = _Entry(model, opening, dict.fromkeys(scope.writes, len(opening.ids)))
        for old in list(self._entries):
            if old.model == model and old.opening.ids == opening.ids[: len(old.opening.ids)]:
                self._entries.remove(old)
                entry.readers = old.readers | entry.readers
                if not opening.rows:
                    entry.opening = replace(old.opening, ids=opening.ids, prefix=opening.prefix)
        self._entries.append(entry)

    def fits(self, nbytes: int) -> bool:
        """Whether work whose keys and values take this much may start now. Work that is alone always may."""
        return not self._reserved or nbytes <= max(SMALL_BYTES, self.room() - self._reserved)

    @contextmanager
    def reserve(self, nbytes: int) -> Iterator[None]:
        """For the keys and values of running work. What it leaves in the cache counts once it has ended."""
        self._reserved += nbytes
        self.trim()
        try:
            yield
        finally:
            self._reserved -= nbytes
            self.trim()

    def trim(self, spare: int = 0) -> None:
        """Drop the texts that were used least recently, until the rest fit with `spare` bytes beside them."""
        while (openings := [entry.opening for entry in self._entries]) and (
            sum(one.prefix.nbytes for one in openings) > self.room() - self._reserved - spare
            or sum(len(one.ids) for one in openings) > MOST_TOKENS
        ):
            del self._entries[0]
