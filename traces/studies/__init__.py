"""Studies: a table of cases under several prompts or models."""
