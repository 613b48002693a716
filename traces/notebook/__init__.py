"""The Python entry point: `trace("The cat sat on the")` here, or `connect(url).trace(...)` on a site.

It needs no database or settings, and imports torch only to run a model in this process.
"""

import os
from typing import Any

from inference.catalog import ALIAS, BUILT_IN
from inference.errors import InvalidInput
from inference.format.archive import Saved
from inference.params import parse_params
from inference.requests import Request
from traces.local.runner import LocalRunner
from traces.notebook.origins import Local, shared_runner
from traces.notebook.progress import progress_bar
from traces.notebook.result import NotebookTrace
from traces.notebook.site import Site, connect
from traces.notebook.study import NotebookStudy
from traces.notebook.values import as_json

__all__ = ["NotebookStudy", "NotebookTrace", "Site", "connect", "trace"]


def trace(
    prompt: str | None = None,
    model: Any = None,
    *,
    tokenizer: Any = None,
    base: str | os.PathLike[str] | None = None,
    name: str | None = None,
    device: str = "auto",
    dtype: str = "auto",
    **fields: Any,
) -> NotebookTrace:
    """Make a trace in this process. The model stays loaded for the next call.

    `model` is an alias, a hub id, a folder, a GGUF file or a server's address. An adapter is applied to the
    base that it names, or to `base`. It may also be a `transformers` model or a `PeftModel` with its
    `tokenizer`, which is left exactly as it was. `name` is what the trace calls the model, here and once it
    is published. `fields` are those of the API, such as `max_new_tokens`, `temperature`, `seed`,
    `continuation` and `ablate`. A bad one raises `InvalidInput`.
    """
    is_named = model is None or isinstance(model, str | os.PathLike)
    source = os.fspath(model) if is_named and model is not None else None
    params = parse_params(as_json({"prompt": prompt, "model": source, **fields}))
    if is_named and tokenizer is not None:
        raise InvalidInput.of(
            "tokenizer", "tokenizer goes with a model in memory. A named model has its own."
        )
    if not is_named and (device, dtype, base) != ("auto", "auto", None):
        message = "A model in memory keeps its own device and dtype, and its own base. Leave them out."
        raise InvalidInput.of("model", message)
    if name is not None:
        _check_name(name)
    runner = shared_runner(device, dtype) if is_named else LocalRunner.of_model(model, tokenizer, name)
    request = Request(params, names_probes=fields.get("probes") is not None)
    request = runner.resolve(request, base=None if base is None else os.fspath(base), alias=name)
    with progress_bar() as on_progress:
        made = runner.run(request, on_progress)
    return NotebookTrace._of(Saved(made, request=request), Local(runner))


def _check_name(name: object) -> None:
    if not isinstance(name, str) or not ALIAS.fullmatch(name):
        raise InvalidInput.of("name", "name must be up to 64 letters, digits, dots, dashes and underscores.")
    if any(entry.alias == name for entry in BUILT_IN):
        raise InvalidInput.of("name", f"{name} is the name of a built-in model. Choose another.")
