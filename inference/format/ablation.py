"""How a model's name says what was changed in it: `openai-community/gpt2#ablate=h9.9@14,m3@0`.

Edits come before that, as in `#edits=add:resid_pre.6@0*4`. They lack their texts, so they are not read back.
"""

import re
from collections.abc import Iterable

from inference.params import Ablation
from inference.params.edits import Edit

_MARK = "#ablate="
_PART = re.compile(r"(?:h(\d{1,9})\.(\d{1,9})|m(\d{1,9}))(?:@(\d{1,9}))?", re.ASCII)


def spell_ablations(ablations: Iterable[Ablation]) -> str:
    return ",".join(
        f"m{part.layer}@{part.from_position}"
        if part.mlp
        else f"h{part.layer}.{part.head}@{part.from_position}"
        for part in ablations
    )


def read_ablations(text: str) -> tuple[Ablation, ...] | None:
    """The reverse of `spell_ablations`, or None for text of another shape. `@0` may be left out."""
    ablations = []
    for part in text.split(","):
        if (match := _PART.fullmatch(part.strip())) is None:
            return None
        layer, head, mlp_layer, start = match.groups()
        if mlp_layer is None:
            ablations.append(Ablation(int(layer), head=int(head), from_position=int(start or 0)))
        else:
            ablations.append(Ablation(int(mlp_layer), mlp=True, from_position=int(start or 0)))
    return tuple(ablations)


def spell_edits(edits: Iterable[Edit]) -> str:
    """Such as "patch:head.9.6@[10 11]" for two positions, and "add:resid_pre.6@0*4" from position 0 on."""

    def spell(edit: Edit) -> str:
        part = {"head": f".{edit.head}", "neuron": f".{edit.index}"}.get(edit.site, "")
        where = edit.from_position if edit.positions is None else f"[{' '.join(map(str, edit.positions))}]"
        strength = "" if edit.strength is None else f"*{edit.strength:g}"
        return f"{edit.op}:{edit.site}.{edit.layer}{part}@{where}{strength}"

    return ",".join(map(spell, edits))


def mark_model(name: str, ablations: tuple[Ablation, ...], edits: tuple[Edit, ...] = ()) -> str:
    name += f"#edits={spell_edits(edits)}" if edits else ""
    return f"{name}{_MARK}{spell_ablations(ablations)}" if ablations else name


def unmark_model(marked: str) -> tuple[str, tuple[Ablation, ...]]:
    """The plain name and the ablations. A mark that cannot be read stays in the name, so it still shows."""
    name, mark, spelled = marked.rpartition(_MARK)
    ablations = read_ablations(spelled) if mark else None
    return (name, ablations) if ablations else (marked, ())
