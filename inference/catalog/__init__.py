"""The models that may be asked for: aliases pinned to a commit, plus those that an operator adds."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path

from inference.catalog.entries import ALIAS, HUB_ID, CatalogEntry, Server
from inference.catalog.models_file import read_models_file
from inference.errors import InvalidInput
from inference.fields import describe_value

__all__ = ["ALIAS", "BUILT_IN", "HUB_ID", "Catalog", "CatalogEntry", "Server"]

BUILT_IN = (
    CatalogEntry(
        "gpt2",
        "openai-community/gpt2",
        "607a30d783dfa663caf39e06633721c8d4cfcd7e",
        description="GPT-2 small, the most studied model. It continues text.",
        is_base=True,
        download_mb=548,
    ),
    CatalogEntry(
        "distilgpt2",
        "distilbert/distilgpt2",
        "2290a62682d06624634c1f46a6ad5be0f47f38aa",
        description="GPT-2 distilled to six layers, with the same tokenizer.",
        is_base=True,
        download_mb=353,
    ),
    CatalogEntry(
        "gpt2-medium",
        "openai-community/gpt2-medium",
        "6dcaa7a952f72f9298047fd5137cd6e4f05f41da",
        description="GPT-2 at three times the size, with the same tokenizer.",
        is_base=True,
        download_mb=1520,
    ),
    CatalogEntry(
        "smollm2-135m-instruct",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "12fd25f77366fa6b3b4b768ec3050bf629380bac",
        description="A small chat model that answers questions.",
        download_mb=269,
    ),
    CatalogEntry(
        "smollm2-360m-instruct",
        "HuggingFaceTB/SmolLM2-360M-Instruct",
        "a10cc1512eabd3dde888204e902eca88bddb4951",
        description="A larger SmolLM2, which answers better and takes longer.",
        download_mb=724,
    ),
    CatalogEntry(
        "smollm2-1.7b-instruct",
        "HuggingFaceTB/SmolLM2-1.7B-Instruct",
        "31b70e2e869a7173562077fd711b654946d38674",
        description="The largest SmolLM2, which answers best and needs about 5 GB of memory.",
        download_mb=3423,
    ),
    CatalogEntry(
        "smollm2-135m",
        "HuggingFaceTB/SmolLM2-135M",
        "93efa2f097d58c2a74874c7e644dbc9b0cee75a2",
        description="The small SmolLM2 before it was trained to chat. It continues text.",
        is_base=True,
        download_mb=269,
    ),
    CatalogEntry(
        "smollm3-3b",
        "HuggingFaceTB/SmolLM3-3B",
        "fcdab600285a1a9288ed2b08a38e2499bb9cca79",
        description="A chat model that reasons first and calls tools. It needs 8 GB of memory.",
        download_mb=6150,
    ),
    CatalogEntry(
        "granite-4.0-350m",
        "ibm-granite/granite-4.0-350m",
        "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2",
        description="IBM's small multilingual chat model of 2025.",
        download_mb=705,
    ),
    CatalogEntry(
        "qwen3-0.6b",
        "Qwen/Qwen3-0.6B",
        "c1899de289a04d12100db370d81485cdf75e47ca",
        description="A multilingual chat model of 2025, which reasons before it answers.",
        download_mb=1503,
    ),
    CatalogEntry(
        "pythia-70m",
        "EleutherAI/pythia-70m",
        "a39f36b100fe8a5377810d56c3f4789b9c53ac42",
        description="A tiny research model, and the quickest here.",
        is_base=True,
        download_mb=166,
    ),
    CatalogEntry(
        "qwen2.5-0.5b",
        "Qwen/Qwen2.5-0.5B",
        "060db6499f32faf8b98477b0a26969ef7d8b9987",
        description="A larger, multilingual model. It continues text.",
        is_base=True,
        download_mb=988,
    ),
    CatalogEntry(
        "qwen2.5-0.5b-instruct",
        "Qwen/Qwen2.5-0.5B-Instruct",
        "main",
        description="A larger, multilingual chat model.",
        download_mb=988,
    ),
)


@dataclass(frozen=True)
class Catalog:
    entries: dict[str, CatalogEntry]
    default: str

    @classmethod
    def load(
        cls, models_file: Path | None = None, default: str = "gpt2", listed: Iterable[CatalogEntry] = ()
    ) -> "Catalog":
        """`listed` are the models that a server lists. They come first, and never replace another."""
        added = read_models_file(models_file) if models_file else []
        named = {entry.alias: entry for entry in (*BUILT_IN, *added)}
        first: dict[str, CatalogEntry] = {}
        for entry in listed:
            aliases = chain([entry.alias], (f"{entry.alias[:56]}-{number}" for number in count(2)))
            alias = next(alias for alias in aliases if alias not in named and alias not in first)
            first[alias] = replace(entry, alias=alias)
        catalog = cls(first | named, default)
        for entry in added:
            if entry.base and (known := catalog.known_as(entry.base.alias)):
                catalog = catalog.with_entry(replace(entry, base=known))
        catalog.get(default)
        return catalog

    def get(self, alias: str | None = None) -> CatalogEntry:
        entry = self.entries.get(self.default if alias is None else alias)
        if entry is None:
            found = describe_value(self.default if alias is None else alias)
            raise InvalidInput.of("model", f"model must be one of {', '.join(self.entries)}; found {found}.")
        return entry

    def known_as(self, name: str) -> CatalogEntry | None:
        """The entry with this alias, or else the one that pins this hub id."""
        on_the_hub = (one for one in self.entries.values() if not (one.path or one.server or one.base))
        pinned = (one for one in on_the_hub if name in (one.repository, f"{one.repository}@{one.revision}"))
        return self.entries.get(name) or next(pinned, None)

    def base_for(self, name: str) -> CatalogEntry:
        """The base that a user gives an adapter: an alias, a hub id, a folder or a GGUF file."""
        entry = self.known_as(name) or CatalogEntry.of(name, "base")
        if entry.server is not None:
            raise InvalidInput.of(
                "base", f"{name} is behind a server, and an adapter needs its base's weights."
            )
        return entry

    @property
    def local_aliases(self) -> list[str]:
        return [alias for alias, entry in self.entries.items() if entry.server is None]

    @property
    def server_aliases(self) -> list[str]:
        return [alias for alias, entry in self.entries.items() if entry.server is not None]

    def is_behind_server(self, alias: str | None) -> bool:
        return (self.default if alias is None else alias) in self.server_aliases

    def chat_model_for(self, alias: str) -> str:
        """This alias or, if that is a base model, the first local one that is not."""
        return next((name for name in (alias, *self.local_aliases) if not self.entries[name].is_base), alias)

    def with_entry(self, entry: CatalogEntry) -> "Catalog":
        return Catalog(self.entries | {entry.alias: entry}, self.default)
