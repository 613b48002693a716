"""The Python entry point: `trace("The cat sat on the")` here, or `connect(url).trace(...)` on a site.

It needs no database or settings, and imports torch only to run a model in this process.
"""

import os
from typing import Any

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
    device: str = "auto",
    dtype: str = "auto",
    **fields: Any,
) -> NotebookTrace:
    """Make a trace in this process. The model stays loaded for the next call.

    `model` is an alias, a hub id, a folder, or a `transformers` model with its `tokenizer`, which is left
    exactly as it was. `fields` are those of the API, such as `max_new_tokens`, `temperature`, `seed`,
    `continuation` and `ablate`. A bad one raises `InvalidInput`.
    """
    is_named = model is None or isinstance(model, str | os.PathLike)
    name = os.fspath(model) if is_named and model is not None else None
    params = parse_params(as_json({"prompt": prompt, "model": name, **fields}))
    if is_named and tokenizer is not None:
        raise InvalidInput.of(
            "tokenizer", "tokenizer goes with a model in memory. A named model has its own."
        )
    if not is_named and (device, dtype) != ("auto", "auto"):
        raise InvalidInput.of("model", "A model in memory keeps its own device and dtype. Leave them out.")
    runner = shared_runner(device, dtype) if is_named else LocalRunner.of_model(model, tokenizer)
    request = runner.resolve(Request(params, names_probes=fields.get("probes") is not None))
    with progress_bar() as on_progress:
        made = runner.run(request, on_progress)
    return NotebookTrace._of(Saved(made, request=request), Local(runner))
