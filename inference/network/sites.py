"""Sites: the named tensors of a block, and the hooks that read and edit them in the model's own modules.

Reading and editing use the same sites, as TransformerLens's hook points do:

    resid_pre ─▶ attention ─▶ head ─▶ output projection ─▶ attn_out
              ─▶ MLP's first half ─▶ neuron ─▶ down projection ─▶ mlp_out ─▶ resid_post

`attn_out` and `mlp_out` are what is added to the residual stream, after any norm or multiplier.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn

from inference.network.architecture import Architecture, Block
from inference.network.edits import PassEdits
from inference.network.interruption import unless_interrupted
from inference.params.edits import Site

# Called with a layer, a name and its [batch, tokens, width] values, after any edit. The names are the
# sites, and `attn_unnormed` and `mlp_unnormed` for what those two parts return before a norm or multiplier.
Observer = Callable[[int, str, Tensor], None]
Change = Callable[[Tensor], Tensor]


@contextmanager
def hooked(architecture: Architecture, edits: PassEdits, observe: Observer) -> Iterator[None]:
    """Hooks for one forward pass. They are gone afterwards, whatever happened."""
    with ExitStack() as stack:
        for layer, block in enumerate(architecture.blocks):
            hooks = _BlockHooks(layer, block, architecture.residual_scale, edits, observe)
            for handle in hooks.register():
                stack.enter_context(handle)
        yield


class _BlockHooks:
    def __init__(self, layer: int, block: Block, scale: float, edits: PassEdits, observe: Observer) -> None:
        self._layer, self._block, self._scale = layer, block, scale
        self._edits, self._observe = edits, observe

    def register(self) -> Iterator[Any]:
        block = self._block
        yield _on_input(block.module, partial(self._visit, "resid_pre"))
        if block.attention_output is not None:
            yield _on_input(block.attention_output, partial(self._visit, "head"))
        yield from self._on_part("attn_out", "attn_unnormed", block.mixer_outputs, block.after_mixer_norm)
        if block.down_projection is not None:
            yield _on_input(block.down_projection, partial(self._visit, "neuron"))
        yield from self._on_part("mlp_out", "mlp_unnormed", block.mlp_outputs, block.after_mlp_norm)
        yield from _on_output([block.module], partial(self._visit, "resid_post"))

    def _on_part(
        self, site: Site, unnormed: str, modules: Sequence[nn.Module], norm: nn.Module | None
    ) -> Iterator[Any]:
        def added(values: Tensor) -> Tensor:
            return self._visit(site, values, self._scale)

        def returned(values: Tensor) -> Tensor:
            # A part that is switched off reads as zero before its norm too.
            values = self._edits.zeroing().apply(site, self._layer, values) if norm else added(values)
            self._observe(self._layer, unnormed, self._edits.by_row(values))
            return values

        if modules:
            yield from _on_output(modules, returned)
            yield from _on_output([norm] if norm else [], added)

    def _visit(self, site: Site, values: Tensor, scale: float = 1.0) -> Tensor:
        values = self._edits.apply(site, self._layer, values, scale)
        self._observe(self._layer, site, self._edits.by_row(values if scale == 1 else values * scale))
        return values


def _on_input(module: nn.Module, change: Change) -> Any:
    def hook(module: nn.Module, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if inputs:
            return (change(inputs[0]), *inputs[1:]), options
        return inputs, options | {"hidden_states": change(options["hidden_states"])}

    return module.register_forward_pre_hook(unless_interrupted(hook), with_kwargs=True)


def _on_output(modules: Sequence[nn.Module], change: Change) -> Iterator[Any]:
    """Change the sum of the modules' outputs, such as routed and shared experts', through the last to run."""
    earlier: list[Tensor] = []

    def hook(module: nn.Module, inputs: Any, output: Any) -> Any:
        own = output if isinstance(output, Tensor) else output[0]
        if len(earlier) < len(modules) - 1:
            earlier.append(own)
            return None
        if earlier:
            others = sum(values.reshape(own.shape) for values in earlier)
            earlier.clear()
            total = own + others
            changed = own if (edited := change(total)) is total else edited - others
        else:
            changed = change(own)
        return changed if isinstance(output, Tensor) else (changed, *output[1:])

    return (module.register_forward_hook(unless_interrupted(hook)) for module in modules)
