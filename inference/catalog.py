"""The models that may be asked for: aliases pinned to a commit, plus those that an operator adds."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

from inference.errors import InvalidInput
from inference.fields import describe_value

ALIAS = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


@dataclass(frozen=True)
class CatalogEntry:
    """A hub repository at a revision, or a folder. A folder's `repository` is its name, never its path."""

    alias: str
    repository: str
    revision: str | None = None
    path: Path | None = None
    description: str = ""

    @classmethod
    def of(cls, name: str) -> "CatalogEntry":
        """The entry for a folder, or for a hub id with an optional `@revision`."""
        folder = Path(name).expanduser()
        if folder.is_dir():
            return cls(name, folder.resolve().name, path=folder.resolve())
        repository, _, revision = name.partition("@")
        return cls(name, repository, revision or "main")


BUILT_IN = (
    CatalogEntry(
        "gpt2",
        "openai-community/gpt2",
        "607a30d783dfa663caf39e06633721c8d4cfcd7e",
        description="GPT-2 small, the most studied model. It continues text.",
    ),
    CatalogEntry(
        "gpt2-medium",
        "openai-community/gpt2-medium",
        "6dcaa7a952f72f9298047fd5137cd6e4f05f41da",
        description="GPT-2 at three times the size, with the same tokenizer.",
    ),
    CatalogEntry(
        "distilgpt2",
        "distilbert/distilgpt2",
        "2290a62682d06624634c1f46a6ad5be0f47f38aa",
        description="GPT-2 distilled to six layers, with the same tokenizer.",
    ),
    CatalogEntry(
        "smollm2-135m-instruct",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "12fd25f77366fa6b3b4b768ec3050bf629380bac",
        description="A small chat model that answers questions.",
    ),
    CatalogEntry(
        "smollm2-360m-instruct",
        "HuggingFaceTB/SmolLM2-360M-Instruct",
        "a10cc1512eabd3dde888204e902eca88bddb4951",
        description="A larger SmolLM2, which answers better and takes longer.",
    ),
    CatalogEntry(
        "granite-4.0-350m",
        "ibm-granite/granite-4.0-350m",
        "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2",
        description="IBM's small multilingual chat model of 2025.",
    ),
    CatalogEntry(
        "qwen3-0.6b",
        "Qwen/Qwen3-0.6B",
        "c1899de289a04d12100db370d81485cdf75e47ca",
        description="A multilingual chat model of 2025, which reasons before it answers.",
    ),
    CatalogEntry(
        "pythia-70m",
        "EleutherAI/pythia-70m",
        "a39f36b100fe8a5377810d56c3f4789b9c53ac42",
        description="A tiny research model, and the quickest here.",
    ),
    CatalogEntry(
        "qwen2.5-0.5b",
        "Qwen/Qwen2.5-0.5B",
        "060db6499f32faf8b98477b0a26969ef7d8b9987",
        description="A larger, multilingual model. It continues text.",
    ),
    CatalogEntry(
        "qwen2.5-0.5b-instruct",
        "Qwen/Qwen2.5-0.5B-Instruct",
        "main",
        description="A larger, multilingual chat model.",
    ),
)


@dataclass(frozen=True)
class Catalog:
    entries: dict[str, CatalogEntry]
    default: str

    @classmethod
    def load(cls, models_file: Path | None = None, default: str = "gpt2") -> "Catalog":
        added = _read_models_file(models_file) if models_file else []
        catalog = cls({entry.alias: entry for entry in (*BUILT_IN, *added)}, default)
        catalog.get(default)
        return catalog

    def get(self, alias: str | None = None) -> CatalogEntry:
        entry = self.entries.get(self.default if alias is None else alias)
        if entry is None:
            found = describe_value(self.default if alias is None else alias)
            raise InvalidInput.of("model", f"model must be one of {', '.join(self.entries)}; found {found}.")
        return entry

    def with_entry(self, entry: CatalogEntry) -> "Catalog":
        return Catalog(self.entries | {entry.alias: entry}, self.default)


def _read_models_file(file: Path) -> list[CatalogEntry]:
    try:
        document = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InvalidInput(f"The models file {file} cannot be read: {error}") from error
    tables = document.get("models", {})
    if set(document) - {"models"} or not isinstance(tables, dict):
        raise InvalidInput(f"The models file {file} may hold only [models.ALIAS] tables.")
    return [_read_entry(file, alias, table) for alias, table in tables.items()]


def _read_entry(file: Path, alias: str, table: object) -> CatalogEntry:
    where = f"[models.{alias}] in {file}"
    if not ALIAS.fullmatch(alias):
        raise InvalidInput(f"{where}: an alias is up to 64 letters, digits, dots, dashes and underscores.")
    if not isinstance(table, dict) or not all(isinstance(value, str) for value in table.values()):
        raise InvalidInput(
            f'{where}: every value must be a string. Quote an alias with a dot: [models."a.b"].'
        )
    keys, description = set(table) - {"description"}, table.get("description", "")
    if keys == {"repository", "revision"}:
        return CatalogEntry(alias, table["repository"], table["revision"], description=description)
    if keys == {"path"}:
        folder = (file.parent / Path(table["path"]).expanduser()).resolve()
        return CatalogEntry(alias, folder.name, path=folder, description=description)
    raise InvalidInput(
        f"{where} needs repository and revision, or path; found {', '.join(table) or 'nothing'}."
    )
