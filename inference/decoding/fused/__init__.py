"""The fused decoder, checked at load against the model's own forward pass."""
