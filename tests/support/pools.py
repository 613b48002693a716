"""How much memory the tests' real models may take."""

from unittest import mock

from inference.decoding.fused import kernels
from inference.loading import ModelPool

# Room for GPT-2, pythia-70m and one SmolLM2.
MODEL_MEMORY_MB = 1100


class LightPool(ModelPool):
    """The tuned path, with no second copy of the weights and with kernels tried on one matrix only.

    The engine's tests check each kernel, and the race itself.
    """

    def __init__(self, catalog):
        super().__init__(catalog, memory_budget=MODEL_MEMORY_MB * 2**20)

    @property
    def loaded(self):
        """A model that a test put in the catalog is gone with its entry."""
        for alias in self._models.keys() - self.catalog.entries.keys():
            del self._models[alias]
        return super().loaded

    def _load(self, entry, on_stage):
        with mock.patch.multiple(kernels, RACED_BYTES=1, RACE_ROUNDS=2, MOST_COPIED_BYTES=0):
            return super()._load(entry, on_stage)
