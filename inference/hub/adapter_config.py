"""What an adapter's adapter_config.json says: whether it can be applied, and to which base."""

import re
from pathlib import Path

from inference.catalog import HUB_ID, Catalog, CatalogEntry
from inference.hub.repository import ADAPTER_CONFIG, Repository, unavailable

MERGE_IT = "Merge it into its base with PEFT's merge_and_unload(), and save the result in a new folder"
GIVE_A_BASE = "Give the base that it was trained on"
# Any other way to start training, such as PiSSA, rewrites the base's weights whenever the adapter is loaded.
PLAIN_STARTS = (None, True, False, "gaussian", "eva", "orthogonal")
UNSUPPORTED = {
    "alora_invocation_tokens": "applies only after certain tokens (activated LoRA)",
    "layer_replication": "repeats some of its base's layers",
    "arrow_config": "routes between several adapters",
    "kasa_config": "rewrites its base's weights (KaSA)",
    # `peft` would import whichever module the file names.
    "megatron_config": "is for Megatron's layers",
}


def require_supported(adapter: Repository) -> None:
    config, entry = adapter.read_json(ADAPTER_CONFIG), adapter.entry
    if (kind := config.get("peft_type")) != "LORA":
        stated = f"of the type {str(kind)[:40]}" if kind else "not one that PEFT saved"
        raise unavailable(entry, f"its adapter is {stated}, and only LoRA adapters are loaded. {MERGE_IT}")
    if (task := config.get("task_type")) not in (None, "CAUSAL_LM"):
        reason = f"it is not a causal language model: its adapter was trained for {str(task)[:40]}"
        raise unavailable(entry, reason)
    if (start := config.get("init_lora_weights")) not in PLAIN_STARTS:
        reason = f"its adapter was initialised with {str(start)[:40]}, which rewrites its base's weights"
        raise unavailable(entry, f"{reason}. {MERGE_IT}")
    for key, reason in UNSUPPORTED.items():
        if config.get(key):
            raise unavailable(entry, f"its adapter {reason}, which is not supported")


def named_base(adapter: Repository) -> CatalogEntry:
    """A built-in model is taken at its pinned revision, unless the adapter names another."""
    config, folder = adapter.read_json(ADAPTER_CONFIG), adapter.entry.path
    name, revision = config.get("base_model_name_or_path"), config.get("revision")
    if not name or not isinstance(name, str):
        raise unavailable(adapter.entry, f"its adapter names no base model. {GIVE_A_BASE}")
    # What came from the hub has no say over this machine's folders.
    for start in (Path.cwd(), folder.parent, folder) if folder else ():
        if (start / name / "config.json").is_file() and (start / name).resolve() != folder:
            return CatalogEntry.of(str(start / name))
    if not HUB_ID.fullmatch(name):
        last = re.split(r"[\\/]", name.rstrip("\\/"))[-1]
        reason = f"the folder that its adapter names as its base, {last[:80]}, is not on this machine"
        raise unavailable(adapter.entry, f"{reason}. {GIVE_A_BASE}")
    if revision not in (None, "", "main"):
        return CatalogEntry(name, name, str(revision))
    return Catalog.load().known_as(name) or CatalogEntry(name, name, "main")
