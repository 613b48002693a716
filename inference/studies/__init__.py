"""Studies: cases × variants. Only the modules that run a model import torch."""
