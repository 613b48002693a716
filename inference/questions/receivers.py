"""Where a patched path ends: one input of some later heads, or the logits."""

import re
from typing import Any, Literal, Self, cast, get_args

from msgspec import UNSET, Struct, UnsetType

from inference import fields
from inference.errors import InvalidInput
from inference.format.trace import ModelShape

HeadInput = Literal["q", "k", "v"]

LOGITS = "logits"
_HEAD = r" *[0-9]{1,5}\.[0-9]{1,5} *"
_SPELLING = rf"{LOGITS}|{_HEAD}(,{_HEAD})*"


class ReceiverList(fields.Rule):
    """Heads as `layer.head`, or `logits`. Heads are put in order, so that each set has one kept answer."""

    kind = "text"

    def parse(self, name: str, value: Any) -> Any:
        is_spelled = isinstance(value, str) and re.fullmatch(_SPELLING, value) is not None
        fields.expect(name, value, is_spelled, f"'{LOGITS}', or heads as layer.head, such as '9.6,9.9,10.0'")
        return ",".join(f"{layer}.{head}" for layer, head in _heads_in(value)) or LOGITS

    def schema(self) -> fields.Schema:
        return {"type": "string", "pattern": f"^({_SPELLING})$"}


TO = ReceiverList(
    "With site=head, patch only each head's path to these heads, such as 9.6,9.9,10.0, or to logits."
)
INPUT = fields.Choice(
    "What the heads in `to` receive: their queries, keys or values.", choices=get_args(HeadInput)
)


class Receivers(Struct, frozen=True):
    """`heads` are (layer, head), in order. With none, the path ends at the logits."""

    heads: tuple[tuple[int, int], ...] = ()
    input: HeadInput | None = None

    @classmethod
    def from_query(cls, to: str | None, head_input: str | None) -> Self | UnsetType:
        """`UNSET` for a query that patches no path."""
        if to in (None, LOGITS) and head_input is not None:
            message = "input goes only with receiving heads in to, such as to=9.6,9.9."
            raise InvalidInput.of("input", message, mentions=["to"])
        return UNSET if to is None else cls(_heads_in(to), cast(HeadInput | None, head_input))

    def check(self, site: str, shape: ModelShape) -> None:
        if site != "head":
            message = f"A path starts at a head, so to needs site=head; found {site}."
            raise InvalidInput.of("site", message, mentions=["to"])
        if self.heads and self.input not in get_args(HeadInput):
            message = "input is required with receiving heads: q for queries, k for keys or v for values."
            raise InvalidInput.of("input", message)
        for layer, head in self.heads:
            if not (0 <= layer < shape.num_layers and 0 <= head < shape.num_heads):
                known = f"layers 0 to {shape.num_layers - 1}, and heads 0 to {shape.num_heads - 1}"
                raise InvalidInput.of("to", f"There is no head {layer}.{head}: this model has {known}.")
        self.require_senders(first_layer=0)

    def require_senders(self, first_layer: int) -> None:
        """`first_layer` is the first that has heads."""
        for layer, head in self.heads:
            if layer <= first_layer:
                message = (
                    f"No head comes before head {layer}.{head}, so none can feed it. Choose a later layer."
                )
                raise InvalidInput.of("to", message)

    def sending_layers(self, layers: int) -> range:
        """Those of a model's layers that lie before some receiver."""
        return range(max((layer for layer, _ in self.heads), default=layers))


def _heads_in(to: str) -> tuple[tuple[int, int], ...]:
    return tuple(sorted({(int(layer), int(head)) for layer, head in re.findall(r"(\d+)\.(\d+)", to)}))
