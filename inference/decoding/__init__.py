"""From logits to steps: the decode loop, the sampler and the decoders."""
