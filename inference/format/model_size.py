"""How large a model is, from its shape alone. The limits on work scale with it."""

from inference.format.trace import ModelShape

HALF_PRECISIONS = ("bfloat16", "float16")
# Attention's four square matrices, and an MLP's three that are four times as wide.
SQUARES_PER_LAYER = 16
# The limits are stated for models of up to about this many parameters.
SMALL_MODEL = 500_000_000


def estimated_parameters(shape: ModelShape) -> int:
    return (SQUARES_PER_LAYER * shape.num_layers * shape.hidden_dim + shape.vocab_size) * shape.hidden_dim


def size_factor(shape: ModelShape) -> int:
    """How many of a small model's tokens one token of this model counts as."""
    return max(1, round(estimated_parameters(shape) / SMALL_MODEL))
