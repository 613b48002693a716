"""Studies: cases × variants. Only `scoring`, `running` and `averaging` import torch."""
