"""The one trace type: a sequence of tokens, and what was measured of it.

Each field of `Trace` is stored, and sent to pages, as JSON in exactly this shape, so a change here
is a change of format. Token `j` counts through the prompt and on into the steps; every measurement of
it is taken at position `j - 1`, where it was predicted. `None` means unknown, never zero.
"""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from inference.params import Ablation, Params
from inference.params.conversation import JsonObject, Message, Role, Scalar
from inference.params.edits import Edit

Index = Annotated[int, Meta(ge=0, le=2**53)]
Count = Annotated[int, Meta(ge=1, le=2**53)]
Rank = Count
Probability = Annotated[float, Meta(ge=0, le=1)]
NonNegative = Annotated[float, Meta(ge=0)]
Angle = Annotated[float, Meta(ge=0, le=180)]
Hex = Annotated[str, Meta(pattern=r"^([0-9a-f]{2})+\Z")]

Basis = Literal["model", "raw", "reported"]
# Only a server ends an answer in one of the last four ways.
FinishReason = Literal["eos", "length", "stop", "tool_calls", "content_filter", "abort", "error"]
Filter = Literal["schema", "top_k", "top_p", "min_p"]
SUBMODULES = ("resid_pre", "resid_post", "mlp_out", "o_proj")


class Piece(Struct, frozen=True, omit_defaults=True):
    """A vocabulary entry. One that is not whole characters has U+FFFD in `token`, and its `bytes`."""

    token: str
    bytes: Hex | None = None


class Token(Struct, frozen=True):
    """One token of the sequence, with its numbers on the trace's basis.

    `text` is what the token adds to the running text, so the texts join to the whole. A character
    that spans tokens belongs to the one that completes it; those before it may have no text.
    """

    token_id: Index | None
    token: str
    text: str
    logprob: float | None = None
    rank: Rank | None = None
    entropy: NonNegative | None = None
    top_logprob: float | None = None
    bytes: Hex | None = None
    special: bool = False
    # Put there by a user, in a branch or a scored text, and not drawn by the sampler.
    forced: bool = False
    # Under a `response_format`: the model's probability, summed over the tokens that were legal here.
    allowed: Probability | None = None
    # The `response_format` left no other text possible here, whitespace aside.
    dictated: bool = False
    # The model's likeliest token, if the `response_format` ruled it out. `top_logprob` is its number.
    wanted: str | None = None


class Distribution(Struct, frozen=True, omit_defaults=True):
    """The likeliest candidates for one token, likeliest first, as parallel lists."""

    token_ids: list[Index | None]
    tokens: list[str]
    probs: list[Probability]
    entropy: NonNegative | None = None
    selected_prob: Probability | None = None
    selected_rank: Rank | None = None
    # By place in the lists, for the candidates that are not whole characters.
    bytes: dict[int, Hex] = {}


class Choice(Struct, frozen=True, omit_defaults=True):
    """What was considered for one token. Prompt tokens have only `model`; the first has nothing."""

    model: Distribution | None = None
    raw: Distribution | None = None
    processed: Distribution | None = None
    # Another tool's list, whose basis it did not state.
    reported: Distribution | None = None
    # For each candidate of `model`: its probability in `processed`, and the filter that cut it.
    sampler_probs: list[Probability] | None = None
    cut_by: list[Filter | None] | None = None
    # Under a `response_format`: the likeliest legal tokens, each with its share of the token's `allowed`.
    legal: Distribution | None = None


class Lens(Struct, frozen=True):
    """Lists are [token - first_token][place in layers], then [candidate] for the `top_` ones."""

    first_token: Index
    layers: list[Index]
    final_norm: bool | None
    top_ids: list[list[list[Index]]]
    top_probs: list[list[list[Probability]]]
    entropy: list[list[NonNegative]]
    selected_rank: list[list[Rank]]
    selected_prob: list[list[Probability]]
    vocabulary: dict[int, Piece]


class HeadScores(Struct, frozen=True, omit_defaults=True):
    """Lists are [place in layers][head]. Induction is unknown for a text with no repeated token."""

    previous_token: list[list[Probability]]
    sink: list[list[Probability]]
    entropy: list[list[NonNegative]]
    induction: list[list[Probability]] | None
    # If they are not over the whole text: the start and the end of the tokens that they cover.
    tokens: tuple[Index, Index] | None = None


class Attention(Struct, frozen=True):
    """Means over heads. Lists are [token - first_token][place in layers], then [key] for `top_` ones."""

    first_token: Index
    layers: list[Index]
    num_layers: Count
    num_attention_heads: Count
    num_key_value_heads: Count
    head_dim: Count
    entropy: list[list[NonNegative]]
    self_weight: list[list[Probability]]
    bos_weight: list[list[Probability]]
    top_positions: list[list[list[Index]]]
    top_weights: list[list[list[Probability]]]
    q_norm: list[list[NonNegative]] | None
    k_norm: list[list[NonNegative]] | None
    v_norm: list[list[NonNegative]] | None
    qk_alignment_angle: list[list[Angle]] | None
    head_scores: HeadScores | None


class Activations(Struct, frozen=True):
    """Lists are [token - first_token][place in layers][submodule], then [neuron] for `top_` ones."""

    first_token: Index
    layers: list[Index]
    submodules: list[str]
    num_layers: Count
    hidden_dim: Count
    l2_norm: list[list[list[NonNegative]]]
    mean_abs: list[list[list[NonNegative]]]
    sparsity: list[list[list[Probability]]]
    top_indices: list[list[list[list[Index]]]]
    top_values: list[list[list[list[float]]]]


class ModelRef(Struct, frozen=True):
    """Which weights. An import has no alias, and the file's name for the model as its repository."""

    alias: str | None = None
    repository: str | None = None
    revision: str | None = None


class ModelShape(Struct, frozen=True):
    family: str
    num_layers: Count
    num_heads: Index
    hidden_dim: Count
    vocab_size: Count
    context: Count
    # The neurons in each MLP, where the configuration alone tells.
    mlp_dim: Count | None = None


class Timing(Struct, frozen=True):
    """Milliseconds, the model's loading aside. `step_ms` has one entry for each step."""

    tokenize_ms: NonNegative
    first_step_ms: NonNegative
    decode_ms: NonNegative
    probes_ms: NonNegative
    total_ms: NonNegative
    step_ms: list[NonNegative]


class ReportedSettings(Struct, frozen=True, omit_defaults=True):
    """The settings that an imported file states."""

    max_new_tokens: Count | None = None
    temperature: NonNegative | None = None
    top_p: Probability | None = None
    sample_top_k: Index | None = None
    seed: int | None = None
    use_chat_template: bool | None = None
    system_prompt: str | None = None
    min_k: Count | None = None
    max_k: Count | None = None
    mass_threshold: Probability | None = None
    eps: NonNegative | None = None
    # Only a conversation that `Info.prompt` and `system_prompt` cannot hold between them.
    messages: tuple[Message, ...] | None = None
    tools: tuple[JsonObject, ...] | None = None
    chat_template_kwargs: dict[str, Scalar] | None = None
    stop: tuple[str, ...] | None = None
    min_p: Probability | None = None
    repetition_penalty: NonNegative | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    logit_bias: dict[Index, float] | None = None
    response_format: JsonObject | None = None


class Turn(Struct, frozen=True):
    """Prompt tokens `start` to `end`, exclusive: one message's own text, without markers or role names."""

    role: Role
    start: Index
    end: Index
    # Its index in `Params.conversation`. None for text that the template built in: a default system
    # message, the list of tools, a tool call.
    message: Index | None


class ToolCall(Struct, frozen=True):
    """A call that a server took out of its answer's text. `arguments` is JSON, as far as it was written."""

    name: str
    arguments: str
    id: str | None = None


class Deletion(Struct, frozen=True):
    """This trace's prompt is the start of another trace, less that one's positions `start` up to `end`."""

    start: Index
    end: Index


class ChatExtras(Struct, frozen=True, omit_defaults=True):
    """What a conversation held besides its messages' text, which a prompt's ids cannot give back."""

    tools: tuple[JsonObject, ...] | None = None
    chat_template_kwargs: dict[str, Scalar] | None = None
    # By `Turn.message`, and without their content: those with a tool call, a name or reasoning.
    messages: dict[Index, Message] = {}


class Info(Struct, frozen=True):
    """Everything about a trace that is not per token."""

    model: ModelRef
    basis: Basis = "model"
    # As run, with every choice filled in. An import from another tool has `reported` instead.
    params: Params | None = None
    reported: ReportedSettings | None = None
    # The kind of file that it was imported from; None when it was measured here.
    source: str | None = None
    prompt: str | None = None
    # The continuation alone, and the whole sequence; both without special tokens.
    text: str = ""
    generated_text: str | None = None
    # Where each step's text starts in `generated_text`, in code points.
    text_offsets: list[Index] | None = None
    ablate: tuple[Ablation, ...] = ()
    finish_reason: FinishReason | None = None
    generated_at: datetime | None = None
    shape: ModelShape | None = None
    device: str | None = None
    dtype: str | None = None
    tokenizer_size: Count | None = None
    tokenizer_fingerprint: str | None = None
    timing: Timing | None = None
    # Why a probe, `attribution` or `ablation` is unavailable, by its name.
    unavailable: dict[str, str] = {}
    warnings: list[str] = []
    # In a hybrid model, what each layer that has no attention is, such as "Mamba".
    layers_without_attention: dict[Index, str] = {}
    # In order. Empty for a prompt with no chat template, and for a trace made by release 1.0.
    turns: list[Turn] = []
    # Those of `params`, with their texts as the token ids that were run.
    edits: tuple[Edit, ...] = ()
    # The kind of server that reported it, for a model behind one.
    server: str | None = None
    # For a trace that was run without a span of its source.
    deletion: Deletion | None = None
    # The calls that a server's answer, or an imported one, ended in.
    tool_calls: tuple[ToolCall, ...] = ()
    # The prompt as a server rendered it, where it gives that text and not its tokens.
    rendered_prompt: str | None = None
    # For a conversation that was given by id.
    chat_extras: ChatExtras | None = None
    # How many of the first steps a server gave as reasoning, apart from its answer.
    reasoning_steps: Index = 0
    # Why a recorded or imported call failed. Only such a trace may have no steps.
    error: str | None = None


class Trace(Struct, frozen=True):
    info: Info
    prompt_tokens: list[Token]
    steps: list[Token]
    # One for each token, the prompt's included.
    candidates: list[Choice] | None = None
    lens: Lens | None = None
    attention: Attention | None = None
    activations: Activations | None = None

    @property
    def tokens(self) -> list[Token]:
        return self.prompt_tokens + self.steps
