"""A model without its weights: its files, configuration and tokenizer. No torch."""
