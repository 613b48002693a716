/**
 * A study as `traces/render/study_page.py` and the API give it.
 *
 * @import { Figure } from "heatmap/components/figure.js"
 * @import { Waiting } from "heatmap/lib/http.js"
 * @import { Selection } from "heatmap/lib/selection.js"
 * @import { Token } from "heatmap/lib/types.js"
 * @typedef {[number, number]} Interval
 *
 * @typedef {object} VariantSummary
 * @property {string} name
 * @property {string} model
 * @property {number} rows
 * @property {number} failed
 * @property {number} scored
 * @property {number} graded The rows that have an expected label or answer.
 * @property {number} correct
 * @property {number | null} accuracy
 * @property {Interval | null} accuracy_interval
 * @property {number | null} accuracy_per_byte
 * @property {Interval | null} accuracy_per_byte_interval
 * @property {number | null} mean_margin
 * @property {Interval | null} margin_interval
 * @property {number[]} margin_counts
 * @property {Record<string, Record<string, number>>} confusion By expected, then predicted label.
 * @property {Record<string, number>} predicted_counts
 * @property {number | null} mean_coverage
 * @property {number | null} mean_perplexity
 * @property {number[]} same_text_as The variants that scored the very same texts.
 * @property {Reliability | null} reliability
 *
 * @typedef {object} Reliability Of the graded rows whose answer has a probability.
 * @property {number} count
 * @property {number} mean_probability
 * @property {{ low: number, high: number, count: number, correct: number, mean_probability: number, accuracy: number, accuracy_interval: Interval }[]} bins
 * @property {{ count: number, correct: number, accuracy_interval: Interval | null }[]} thresholds By whole percent.
 *
 * @typedef {object} Comparison
 * @property {number} a
 * @property {number} b
 * @property {number} difference b's accuracy less a's.
 * @property {Interval} difference_interval
 * @property {number} p_value
 * @property {boolean} is_significant
 *
 * @typedef {object} Study
 * @property {string | null} id Null in an offline file.
 * @property {string} title
 * @property {string} caption
 * @property {string} headline
 * @property {boolean} is_running
 * @property {Record<string, any>[]} recipes Each variant as it was asked for.
 * @property {[name: string, spellings: string[]][]} labels
 * @property {string | null} expected
 * @property {string | null} answer The rule that takes the answer out of each reply.
 * @property {string | null} match
 * @property {string[][]} prompt_sources What the model reads of a case: a column, and a path into it.
 * @property {boolean} has_options Whether the labels' spellings differ by case.
 * @property {{ variants: VariantSummary[], comparisons: Comparison[], margin_edges: number[] }} summary
 * @property {number} low_coverage
 * @property {string | null} cannot_average
 *
 * @typedef {object} Row
 * @property {number} case
 * @property {number} variant
 * @property {Record<string, string>} cells
 * @property {boolean} [is_abridged]
 * @property {{ message: string } | null} error
 * @property {string | null} expected
 * @property {Record<string, number | null> | null} logprobs
 * @property {Record<string, string> | null} spellings Each label's likeliest. An empty option has none.
 * @property {string | null} predicted
 * @property {string | null} predicted_per_byte
 * @property {boolean | null} correct_per_byte
 * @property {boolean | null} correct
 * @property {number | null} margin
 * @property {number | null} coverage
 * @property {string | null} top_token
 * @property {string | null} text
 * @property {Token[] | null} tokens
 * @property {number | null} perplexity
 * @property {Token | null} least_likely_token
 * @property {string | null} answer
 * @property {boolean | null} is_cut_off
 * @property {number | null} probability
 *
 * @typedef {object} RowsQuery As `rows/` takes it.
 * @property {number} [variant]
 * @property {boolean} [correct]
 * @property {boolean} [failed]
 * @property {boolean} [has_answer]
 * @property {boolean} [is_cut_off]
 * @property {boolean} [disagree]
 * @property {string} [expected]
 * @property {string} [predicted]
 * @property {string} [q]
 * @property {string} order
 * @property {number} offset
 * @property {number} limit
 *
 * @typedef {object} StudySource
 * @property {(query: RowsQuery, waiting: Waiting) => Promise<{ count: number, results: Row[] }>} rows
 * @property {((row: { case: number, variant: number }) => Promise<{ id: string, url: string }>) | null} open Makes a row's trace. Null where the page is read-only.
 * @property {((route: string, query: object, waiting: Waiting) => Promise<any>) | null} mean Null in an offline file.
 *
 * @typedef {{ study: Study, source: StudySource, selection: Selection }} Context
 *
 * @typedef {object} Panel
 * @property {HTMLElement} element
 * @property {() => void} update Called when the selection or the study has changed.
 * @property {(width: number) => Figure[]} [figures]
 */
export {};
