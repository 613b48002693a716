"""The logit lens at one position."""

from msgspec import Struct

from inference.errors import check_index
from inference.format.trace import Index, ModelShape, Probability
from inference.questions.base import BaseQuestion
from inference.requests import Limits


class PredictedToken(Struct, frozen=True):
    token: str
    probability: Probability


class LayerPrediction(Struct, frozen=True):
    layer: Index
    top_tokens: list[PredictedToken]


class Predictions(Struct, frozen=True):
    predictions_by_layer: list[LayerPrediction]


class PredictionsQuestion(BaseQuestion, frozen=True, tag="predictions"):
    """The logit lens at one position: each layer's guess at what follows it."""

    answer_type = Predictions
    capability = "logit_lens"
    computed_by = "inference.probes.lens:predictions"
    position: int
    top_k: int = 5

    def check(self, shape: ModelShape, limits: Limits) -> None:
        check_index("position", self.position, len(self.sequence.ids))
