"""Sites and edits with plain hooks on a whole float64 forward pass. It shares no code with `inference`."""

from contextlib import ExitStack
from dataclasses import dataclass

from tests.support.reference import PATHS, first, mlp_of, plain_logits, plain_model


@dataclass
class PlainEdit:
    site: str
    layer: int
    head: int | None = None
    positions: object = None
    from_position: int = 0
    op: str = "set"
    value: object = None
    index: int | None = None


def edited_logits(folder, ids, edits=(), on_site=None):
    """[tokens, vocabulary]. `on_site` is a site, a layer and a function that is shown its values."""
    network = plain_model(folder)

    def apply(edit, values):
        if edit.head is not None:
            values = values.chunk(network.config.num_attention_heads, dim=-1)[edit.head]
        elif edit.index is not None:
            values = values[:, edit.index : edit.index + 1]
        positions = range(edit.from_position, len(ids)) if edit.positions is None else edit.positions
        for place, position in enumerate(positions):
            value = 0 if edit.value is None else edit.value[place] if edit.value.dim() == 2 else edit.value
            values[position] = value + (values[position] if edit.op == "add" else 0)

    with ExitStack() as hooks:
        for edit in edits:
            hooks.enter_context(_hook(network, edit.site, edit.layer, lambda x, edit=edit: apply(edit, x)))
        if on_site:
            hooks.enter_context(_hook(network, *on_site))
        return plain_logits(network, ids)


def site_values(folder, ids, site, layer, edits=()):
    """[tokens, width]"""
    seen = []
    edited_logits(folder, ids, edits, (site, layer, seen.append))
    return seen[0]


def measured(folder, before, targets, versus=None, edits=()):
    """The summed log-probability of `targets` after the ids `before`, less that of `versus`."""
    logprobs = edited_logits(folder, before + targets[:-1], edits).log_softmax(-1)[len(before) - 1 :]
    return float(
        logprobs[range(len(targets)), targets].sum() - (0 if versus is None else logprobs[0, versus])
    )


def down_projection(block):
    names = ("c_proj", "dense_4h_to_h", "output_linear", "w2", "down_proj")
    return next(getattr(mlp_of(block), name) for name in names if hasattr(mlp_of(block), name))


def _hook(network, site, layer, visit):
    """`visit` gets the site's [tokens, width], and may change them in place."""
    blocks, attention, projection, _ = PATHS[network.config.model_type]
    module = block = network.get_submodule(blocks)[layer]
    has_norms = hasattr(block, "post_feedforward_layernorm")
    if site in ("head", "attn_out"):
        is_normed = has_norms and site == "attn_out"
        module = block.get_submodule("post_attention_layernorm" if is_normed else f"{attention}.{projection}")
    elif site == "neuron":
        module = down_projection(block)
    elif site == "mlp_out":
        module = block.post_feedforward_layernorm if has_norms else mlp_of(block)
    scale = getattr(network.config, "residual_multiplier", 1) if site in ("attn_out", "mlp_out") else 1

    def visited(values):
        scaled = values * scale
        visit(scaled[0])
        return scaled / scale

    def after(module, inputs, output):
        first(output).copy_(visited(first(output)))

    if site in ("resid_pre", "head", "neuron"):
        return module.register_forward_pre_hook(lambda _, inputs: (visited(inputs[0]), *inputs[1:]))
    return module.register_forward_hook(after)
