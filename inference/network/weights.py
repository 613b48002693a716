"""Reading a model's weights into a `transformers` model, without running any repository's code."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn
from unittest import mock

import torch
import transformers

from inference.errors import ModelUnavailable
from inference.hub.files import ModelFiles
from inference.network.architecture import keep_logits_in_float32

# The names through which `transformers` downloads a kernel and imports it. The first is bound to the second
# when its module is imported, so it is replaced first.
KERNEL_LOADERS = ("transformers.integrations.hub_kernels.get_kernel_hub", "kernels.get_kernel")


def quantisation_options(files: ModelFiles) -> dict[str, Any]:
    """What `from_pretrained` needs to unpack a quantised checkpoint. A kind that it cannot is refused."""
    config = files.read_json("config.json")
    sections = (config, config.get("text_config") or {})
    stated = [section.get(name) for section in sections for name in ("quantization_config", "quantization")]
    if (quantisation := next((one for one in stated if isinstance(one, dict)), None)) is None:
        return {}
    if (method := quantisation.get("quant_method")) == "mxfp4":
        return {"quantization_config": transformers.Mxfp4Config(dequantize=True)}
    raise ModelUnavailable(
        f"its weights are quantised{f' ({str(method)[:40]})' if method else ''}, and of quantised weights "
        "only MXFP4 can be read. Use the model's unquantised repository"
    )


def read_network(files: ModelFiles, dtype: torch.dtype) -> Any:
    transformers.logging.disable_progress_bar()
    network, report = transformers.AutoModelForCausalLM.from_pretrained(
        files.folder,
        dtype=dtype,
        # Stated, since a config.json may name a hub kernel for either.
        attn_implementation="eager",
        experts_implementation="eager",
        use_kernels=False,
        use_safetensors=True,
        trust_remote_code=False,
        local_files_only=True,
        output_loading_info=True,
        **quantisation_options(files),
    )
    # `transformers` fills what is missing with random numbers, which would give a made-up trace.
    if missing := sorted(report["missing_keys"]):
        raise ModelUnavailable(f"its weights lack {len(missing)} tensors, such as {missing[0]}")
    return network.eval().requires_grad_(False)


def move_to(network: Any, device: torch.device) -> Any:
    for parameter in network.parameters():
        # Copied even on a CPU: while one tensor maps the file, all of it stays resident.
        parameter.data = parameter.data.to(device, copy=True)
    network.to(device)
    if network.dtype != torch.float32:
        keep_logits_in_float32(network)
    return network


@contextmanager
def no_hub_kernels() -> Iterator[None]:
    """Some families fetch a kernel whatever `use_kernels` says: GPT-Neo's module does as it is imported."""

    def refuse(name: str, *args: Any, **options: Any) -> NoReturn:
        raise FileNotFoundError(f"{name} is a hub kernel, and no repository's code is run")

    with ExitStack() as stack:
        for loader in KERNEL_LOADERS if transformers.utils.is_kernels_available() else ():
            stack.enter_context(mock.patch(loader, refuse))
        yield
