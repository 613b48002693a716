"""The layout of a trace file, schema 2.0.0, as it is written and as it is read.

Reading is the more forgiving: Token-Heatmap's own files drop some fields, and its float sums stray
just past their bounds. A `WrittenStep` has the bounds of the schema itself.
"""

import sys
from typing import Annotated, Generic

from msgspec import UNSET, Meta, Struct, UnsetType
from typing_extensions import TypeVar

from inference.format.trace import Angle, Count, Index, Probability, Rank

SCHEMA_VERSION = "2.0.0"
EPS = 1e-12
_LARGEST = sys.float_info.max

_RoughShare = Annotated[float, Meta(ge=0, le=1.01)]
_RoughEntropy = Annotated[float, Meta(ge=-0.01, le=_LARGEST)]
Finite = Annotated[float, Meta(ge=-_LARGEST, le=_LARGEST)]
Magnitude = Annotated[float, Meta(ge=0, le=_LARGEST)]
Share = TypeVar("Share", bound=_RoughShare, default=_RoughShare)
Entropy = TypeVar("Entropy", bound=_RoughEntropy, default=_RoughEntropy)


class Node(Struct, frozen=True, omit_defaults=True, gc=False):
    pass


class Selected(Node, frozen=True):
    token_id: Index
    token: str


class Candidate(Node, Generic[Share], frozen=True):
    rank: Rank
    token_id: Index
    token: str
    prob: Share
    logprob: Finite


class Candidates(Node, Generic[Share, Entropy], frozen=True):
    k_used: Count
    entropy: Entropy
    top_mass_used: Magnitude
    selected_prob: Share
    selected_logprob: Finite
    selected_rank: Rank
    candidates: list[Candidate[Share]]


class LensLayer(Node, Generic[Share, Entropy], frozen=True):
    layer_idx: Index
    top_k: list[Candidate[Share]]
    entropy: Entropy
    selected_token_rank: Rank
    selected_token_prob: Share


class Attended(Node, Generic[Share], frozen=True):
    position: Index
    weight: Share


class AttentionLayer(Node, Generic[Share, Entropy], frozen=True):
    layer: Index
    entropy: Entropy
    self_weight: Share
    bos_weight: Share
    top_positions: list[Attended[Share]]
    q_norm: Magnitude | None = None
    k_norm: Magnitude | None = None
    v_norm: Magnitude | None = None
    qk_alignment_angle: Angle | None = None


class Neuron(Node, frozen=True):
    index: Index
    value: Finite


class Activation(Node, Generic[Share], frozen=True):
    layer: Index
    submodule: str
    l2_norm: Magnitude
    mean_abs: Magnitude
    sparsity: Share
    top_neurons: list[Neuron]


class Step(Node, Generic[Share, Entropy], frozen=True):
    step: Index
    selected: Selected
    raw: Candidates[Share, Entropy]
    processed: Candidates[Share, Entropy]
    token_id: Index | None = None
    decoded_text_offset: Index | None = None
    logit_lens: list[LensLayer[Share, Entropy]] | None = None
    attention: list[AttentionLayer[Share, Entropy]] | None = None
    attention_sidecar_ref: str | UnsetType | None = UNSET
    activations: list[Activation[Share]] | None = None


WrittenStep = Step[Probability, Magnitude]


class GenerationParams(Node, frozen=True):
    max_new_tokens: Count | None = None
    temperature: Magnitude | None = None
    top_p: Probability | None = None
    sample_top_k: Index | None = None


class ProbeConfig(Node, frozen=True):
    min_k: Count | None = None
    max_k: Count | None = None
    mass_threshold: Probability | None = None
    eps: Magnitude | None = None


class Metadata(Node, frozen=True):
    model: str
    prompt: str
    generated_text: str
    generated_at: str
    generation_params: GenerationParams
    probe_config: ProbeConfig
    system_prompt: str | None = None
    use_chat_template: bool | None = None
    device: str | None = None
    dtype: str | None = None
    vocab_size: Count | None = None


class PromptTokens(Node, frozen=True):
    prompt_token_ids: list[Index]
    prompt_tokens: list[str]


class AttentionMetadata(Node, frozen=True):
    num_layers: Count
    num_attention_heads: Count
    num_key_value_heads: Count
    head_dim: Count
    captured_layers: list[Index]


class ActivationMetadata(Node, frozen=True):
    captured_submodules: list[str]
    num_layers: Count
    hidden_dim: Count
    tokenizer_fingerprint: str
    captured_layers: list[Index] | None = None


class Header(Node, frozen=True):
    """All of a file but its steps, which are handled one at a time to keep memory low."""

    schema_version: str
    metadata: Metadata
    tokens: PromptTokens
    attention_metadata: AttentionMetadata | None = None
    activation_metadata: ActivationMetadata | None = None
