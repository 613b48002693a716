/**
 * The shapes of `inference/format/trace.py`, as JSON. `null` means unknown, never zero.
 * Token `j` counts through the prompt and on into the steps.
 *
 * @typedef {{ token: string, bytes?: string | null }} Piece
 *
 * @typedef {object} Token
 * @property {number | null} token_id
 * @property {string} token
 * @property {string} text What the token adds to the running text.
 * @property {number | null} logprob
 * @property {number | null} rank
 * @property {number | null} entropy
 * @property {number | null} top_logprob
 * @property {string | null} bytes
 * @property {boolean} special
 * @property {boolean} forced
 * @property {number | null} [allowed] Under a schema: the model's probability of all the legal tokens.
 * @property {boolean} [dictated] The schema left no other text possible.
 * @property {string | null} [wanted] The model's first choice, if the schema ruled it out.
 *
 * @typedef {object} Distribution
 * @property {(number | null)[]} token_ids
 * @property {string[]} tokens
 * @property {number[]} probs
 * @property {number} [entropy]
 * @property {number} [selected_prob]
 * @property {number} [selected_rank]
 * @property {Record<number, string>} [bytes]
 *
 * @typedef {"model" | "raw" | "processed" | "reported"} Basis
 * @typedef {"schema" | "top_k" | "top_p" | "min_p"} Filter
 * @typedef {Partial<Record<Basis, Distribution>>
 *   & { sampler_probs?: number[], cut_by?: (Filter | null)[], legal?: Distribution }} Choice
 *
 * @typedef {object} Lens Lists are [token - first_token][place in layers], then [candidate].
 * @property {number} first_token
 * @property {number[]} layers
 * @property {boolean | null} final_norm
 * @property {number[][][]} top_ids
 * @property {number[][][]} top_probs
 * @property {number[][]} entropy
 * @property {number[][]} selected_rank
 * @property {number[][]} selected_prob
 * @property {Record<number, Piece>} vocabulary
 *
 * @typedef {object} HeadScores Lists are [place in layers][head].
 * @property {number[][]} previous_token
 * @property {number[][]} sink
 * @property {number[][]} entropy
 * @property {number[][] | null} induction
 * @property {[number, number]} [tokens] Their start and end, if the scores are not over the whole text.
 *
 * @typedef {object} Attention Lists are [token - first_token][place in layers], then [key].
 * @property {number} first_token
 * @property {number[]} layers
 * @property {number} num_layers
 * @property {number} num_attention_heads
 * @property {number} num_key_value_heads
 * @property {number} head_dim
 * @property {number[][]} entropy
 * @property {number[][]} self_weight
 * @property {number[][]} bos_weight
 * @property {number[][][]} top_positions
 * @property {number[][][]} top_weights
 * @property {number[][] | null} q_norm
 * @property {number[][] | null} k_norm
 * @property {number[][] | null} v_norm
 * @property {number[][] | null} qk_alignment_angle
 * @property {HeadScores | null} head_scores
 *
 * @typedef {object} Activations Lists are [token - first_token][place in layers][submodule], then [neuron].
 * @property {number} first_token
 * @property {number[]} layers
 * @property {string[]} submodules
 * @property {number} num_layers
 * @property {number} hidden_dim
 * @property {number[][][]} l2_norm
 * @property {number[][][]} mean_abs
 * @property {number[][][]} sparsity
 * @property {number[][][][]} top_indices
 * @property {number[][][][]} top_values
 *
 * @typedef {{ layer: number, head?: number | null, mlp?: boolean, from_position?: number }} Ablation
 * @typedef {{ family: string, num_layers: number, num_heads: number, hidden_dim: number,
 *   vocab_size: number, context: number }} ModelShape
 *
 * @typedef {object} Info The fields that pages read. The seed is in `Trace.caption`: JSON rounds it here.
 * @property {{ alias: string | null, repository: string | null, revision: string | null }} model
 * @property {"model" | "raw" | "reported"} basis
 * @property {{ temperature: number, probes: string[], continuation: string | null,
 *   continuation_token_ids: number[] | null, response_format?: object | null } | null} params
 * @property {{ response_format?: object } | null} [reported] The settings that an imported file states.
 * @property {object[]} [tool_calls]
 * @property {string | null} [server] The kind of server that reported it.
 * @property {string | null} [finish_reason] Null for a text that was cut short.
 * @property {string | null} source
 * @property {string | null} prompt
 * @property {number} [reasoning_steps] How many of the first steps a server gave as reasoning.
 * @property {{ start: number, end: number, message: number | null }[]} [turns] `message` is null for a template's own text.
 * @property {Ablation[]} ablate
 * @property {object[]} edits
 * @property {ModelShape | null} shape
 * @property {string | null} tokenizer_fingerprint
 * @property {Record<string, string>} unavailable
 * @property {Record<number, string>} layers_without_attention In a hybrid model, what each of them is.
 *
 * @typedef {{ candidates: Choice[], lens: Lens, attention: Attention, activations: Activations }} Parts
 * @typedef {keyof Parts} PartName
 * @typedef {"queued" | "running" | "done" | "failed" | "cancelled"} Status
 *
 * @typedef {{ start: number, end: number, count: number, earlier: number | null, later: number | null }} Window
 *
 * @typedef {{ start: number, role: string | null, is_folded: boolean }} Block
 *   A message, or with no role the markers between two. It ends where the next one starts.
 *
 * @typedef {object} Trace What a page knows of a trace before it loads any bulky part.
 * @property {string | null} id Null in an offline file.
 * @property {string} title
 * @property {string} caption Model, revision, settings and seed, for a figure.
 * @property {Status} status
 * @property {Info | null} info Null until the worker has read the prompt.
 * @property {Token[]} tokens
 * @property {number} prompt_length
 * @property {string[]} parts The names of the parts stored so far.
 * @property {number | null} branch_step Of a branch: the first step that its user put in.
 * @property {string | null} cannot_branch Why its server cannot go on from a step, if so.
 * @property {string | null} cannot_rerun Why the model cannot be asked again, if so.
 * @property {Window | null} window Of a long text, the tokens that the page has.
 * @property {number | null} next_surprise The first surprising token past the window, going round at the end.
 * @property {Block[]} blocks Of a conversation. Empty for any other text.
 */
export {};
