"""Edits, as a request states them: zeroing, mean ablation, patching and steering."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import msgspec
from msgspec import UNSET, UnsetType

from inference import fields
from inference.errors import InvalidInput

Site = Literal["resid_pre", "head", "attn_out", "neuron", "mlp_out", "resid_post"]
SITES: tuple[Site, ...] = get_args(Site)
Op = Literal["zero", "mean", "patch", "add"]
# A text that is encoded as the trace's prompt is, or token ids that are taken as they are.
EditText = str | tuple[int, ...]

MAX_EDITS = 256
MAX_TEXTS = 64
# Over all of a trace's edits. Each takes a pass of the model.
MAX_DISTINCT_TEXTS = 256
# Steering is done with strengths of about 1 to 20. Far beyond this, a norm's sum of squares overflows.
MAX_STRENGTH = 10_000


@dataclass(frozen=True)
class Edit:
    """A change to a site of one layer, at `positions` or else from `from_position` on.

    `zero` sets it to 0, `mean` to its mean over `texts`, and `patch` to its value in `text`. `add` adds
    `strength` × (its mean at the end of `plus` − that of `minus`).
    """

    op: Op
    site: Site
    layer: int
    head: int | None = None
    positions: tuple[int, ...] | None = None
    from_position: int = 0
    texts: tuple[EditText, ...] = ()
    text: EditText | None = None
    plus: tuple[EditText, ...] = ()
    minus: tuple[EditText, ...] = ()
    strength: float | None = None
    # Which neuron, for that site. Unset, it is not encoded, so other edits keep their answers' keys.
    index: int | UnsetType = UNSET

    @property
    def all_texts(self) -> Iterator[EditText]:
        yield from (*self.texts, *self.plus, *self.minus, *filter(None, [self.text]))

    def with_texts(self, change: Callable[[EditText], EditText]) -> "Edit":
        texts, plus, minus = (tuple(map(change, listed)) for listed in (self.texts, self.plus, self.minus))
        return replace(self, texts=texts, plus=plus, minus=minus, text=self.text and change(self.text))

    def as_request(self) -> dict[str, Any]:
        """The JSON object that `Edits` reads back as this edit."""
        unused = "positions" if self.positions is None else "from_position"
        encoded = msgspec.json.decode(msgspec.json.encode(self))
        return {name: value for name, value in encoded.items() if value not in (None, []) and name != unused}


def distinct_texts(edits: Iterable[Edit]) -> list[EditText]:
    return list(dict.fromkeys(text for edit in edits for text in edit.all_texts))


def after_deleting(position: int, start: int, end: int) -> int:
    """Where a position is once the tokens from `start` up to `end` are gone. One of those becomes `start`."""
    return position if position < start else max(start, position - (end - start))


class _EditText(fields.Rule):
    def parse(self, name: str, value: Any) -> Any:
        fields.expect(name, value, isinstance(value, str | list | tuple), "a text or a list of token ids")
        return (fields.Text(may_be_empty=False) if isinstance(value, str) else fields.Indices()).parse(
            name, value
        )

    def schema(self) -> fields.Schema:
        return {"anyOf": [fields.Text(may_be_empty=False).schema(), fields.Indices().schema()]}


class _EditTexts(_EditText):
    def parse(self, name: str, value: Any) -> Any:
        listed = fields.parse_list(name, value)
        fields.expect(name, value, 1 <= len(listed) <= MAX_TEXTS, f"a list of 1 to {MAX_TEXTS} texts")
        return tuple(_EditText().parse(name, text) for text in listed)

    def schema(self) -> fields.Schema:
        return {"type": "array", "items": super().schema(), "minItems": 1, "maxItems": MAX_TEXTS}


_INDEX = fields.Integer(minimum=0, maximum=fields.MAX_INDEX)
_PLACE = fields.by_name(
    fields.Field("op", fields.Choice(choices=get_args(Op))),
    fields.Field("site", fields.Choice(choices=SITES)),
    fields.Field("layer", _INDEX),
    fields.Field("head", _INDEX, None),
    fields.Field("index", _INDEX, UNSET),
    fields.Field("positions", fields.Indices(), None),
    fields.Field("from_position", _INDEX, 0),
)
# What each op takes beside its place.
_OPERANDS = {
    "zero": {},
    "mean": fields.by_name(fields.Field("texts", _EditTexts())),
    "patch": fields.by_name(fields.Field("text", _EditText())),
    "add": fields.by_name(
        fields.Field("plus", _EditTexts()),
        fields.Field("minus", _EditTexts()),
        fields.Field("strength", fields.Number(minimum=-MAX_STRENGTH, maximum=MAX_STRENGTH)),
    ),
}


class Edits(fields.Rule):
    kind = "json"

    def parse(self, name: str, value: Any) -> Any:
        listed = fields.parse_list(name, value)
        if len(listed) > MAX_EDITS:
            raise InvalidInput.of(name, f"{name} may hold at most {MAX_EDITS} edits; found {len(listed)}.")
        edits = []
        for index, item in enumerate(listed):
            try:
                edits.append(_parse_edit(item))
            except InvalidInput as error:
                raise InvalidInput.of(name, f"In {name}[{index}], {error.message}") from error
        return tuple(edits)

    def schema(self) -> fields.Schema:
        shapes = [
            fields.object_schema(
                {name: field.rule.schema() for name, field in (_PLACE | operands).items()}
                | {"op": {"const": op}},
                ["op", "site", "layer", *operands],
            )
            for op, operands in _OPERANDS.items()
        ]
        return {"type": "array", "items": {"oneOf": shapes}, "maxItems": MAX_EDITS}


def _parse_edit(value: Any) -> Edit:
    fields.expect("an edit", value, isinstance(value, Mapping), 'an object with "op", "site" and "layer"')
    known = _PLACE | _OPERANDS[_PLACE["op"].read(value)]
    fields.refuse_unknown(value, known)
    edit = Edit(**{name: field.read(value) for name, field in known.items()})
    if (edit.site == "head") != (edit.head is not None):
        raise InvalidInput("head goes with the site head, and only with that.")
    if (edit.site == "neuron") != (edit.index is not UNSET):
        raise InvalidInput("index goes with the site neuron, and only with that.")
    if edit.positions is not None and "from_position" in value:
        raise InvalidInput("give positions or from_position, not both.")
    return replace(edit, positions=edit.positions and tuple(sorted(set(edit.positions))))
