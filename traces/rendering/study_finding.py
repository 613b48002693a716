"""What a study found, in plain sentences, and what should make a reader doubt it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from urllib.parse import urlencode

from inference.studies.statistics import Interval
from inference.studies.summary import LOW_COVERAGE, Comparison, StudySummary, VariantSummary
from traces.rendering.facts import counted
from traces.rendering.text import label

NAMED_VARIANTS = 3
NAMED_TOKENS = 3
# Low coverage in fewer of a variant's rows than this is left to the table.
NOTABLE_SHARE = 0.1


@dataclass(frozen=True)
class Finding:
    """`aside` is what the headline's number may hide."""

    headline: str
    detail: str = ""
    aside: str = ""


@dataclass(frozen=True)
class Caveat:
    """`query` is that of the page with the rows in question."""

    lead: str
    text: str
    query: str = ""


def finding(summary: StudySummary, *, is_running: bool = False) -> Finding:
    variants = summary.variants
    if scored := [index for index, variant in enumerate(variants) if variant.scored]:
        found = _accuracy_finding(summary, scored)
    elif chose := [variant for variant in variants if any(variant.predicted_counts.values())]:
        found = _choice_finding(chose, is_alone=len(variants) == 1)
    elif wrote := [variant for variant in variants if variant.mean_perplexity is not None]:
        found = _text_finding(wrote, is_alone=len(variants) == 1)
    else:
        return Finding("The first rows are on their way." if is_running else "No row gave a result.")
    if not is_running:
        return found
    return replace(found, headline=f"So far, {found.headline[0].lower()}{found.headline[1:]}")


def caveats(summary: StudySummary) -> Iterator[Caveat]:
    variants = summary.variants
    if failed := sum(variant.failed for variant in variants):
        text = f"The numbers here leave {'it' if failed == 1 else 'them'} out."
        yield Caveat(f"{counted(failed, 'row')} failed.", text, "show=failed")
    if unknown := sum(variant.unknown for variant in variants):
        text = "The server did not give the labels’ probabilities there, so the numbers here leave that out."
        yield Caveat(f"No label is known to be best in {counted(unknown, 'row')}.", text)
    for index, variant in enumerate(variants):
        ran = variant.rows - variant.failed
        if variant.low_coverage_rows and variant.low_coverage_rows >= NOTABLE_SHARE * ran:
            under = f" under “{variant.name}”" if len(variants) > 1 else ""
            firsts = _listed([f"“{label(top.token)}”" for top in variant.top_tokens[:NAMED_TOKENS]], "or")
            text = (
                f"In {variant.low_coverage_rows:,} of {counted(ran, 'case')} they hold less than "
                f"{LOW_COVERAGE:.0%} of its probability. Its first choice is most often {firsts}. "
                "Add spellings, or end the prompt where the label belongs."
            )
            query = urlencode({"variant": index, "order": "coverage"})
            yield Caveat(f"The labels miss what the model wants to say{under}.", text, query)


def percent(share: float) -> str:
    """One decimal, and never a false 0% or 100%."""
    if share in (0, 1):
        return f"{share:.0%}"
    return ">99.9%" if share > 0.9995 else "<0.1%" if share < 0.0005 else f"{share:.1%}"


def _accuracy_finding(summary: StudySummary, scored: list[int]) -> Finding:
    variants = summary.variants
    ranked = sorted(scored, key=lambda index: -(variants[index].accuracy or 0))
    habits = " ".join(_habits([variants[index] for index in ranked], is_alone=len(variants) == 1))
    pair = next((one for one in summary.comparisons if {one.a, one.b} == set(ranked[:2])), None)
    if pair is not None:
        headline, detail = _compared(variants, pair, ranked[0])
        if len(ranked) > 2:
            detail = f"These are the best two of {len(ranked)} variants. {detail}"
        return Finding(headline, detail, habits)
    best = variants[ranked[0]]
    low, high = best.accuracy_interval or (0, 1)
    who = "The model" if len(variants) == 1 else f"“{best.name}”"
    return Finding(
        f"{who} gets {best.correct:,} of {counted(best.scored, 'case')} right: {_accuracy(best)}.",
        f"On cases like these, expect {percent(low)} to {percent(high)} (95% interval).",
        habits,
    )


def _compared(variants: Sequence[VariantSummary], pair: Comparison, best: int) -> tuple[str, str]:
    """It goes by the cases that both scored, where the variant with the lower accuracy may be ahead."""
    is_b_ahead = pair.difference > 0 or (pair.difference == 0 and best == pair.b)
    ahead, behind = (variants[index] for index in ((pair.b, pair.a) if is_b_ahead else (pair.a, pair.b)))
    wins, losses = sorted((pair.only_a, pair.only_b), reverse=True)
    low, high = pair.difference_interval
    interval = _points_between((low, high) if is_b_ahead else (-high, -low))
    gap = f"{100 * abs(pair.difference):.1f} points"
    shared = f"the {counted(pair.cases, 'case')} that both scored"
    is_whole = ahead.scored == behind.scored == pair.cases
    scores = f"{_accuracy(ahead)} right against {_accuracy(behind)}" if is_whole else f"by {gap} on {shared}"
    if pair.is_significant:
        headline = f"“{ahead.name}” is better than “{behind.name}”: {scores}."
    elif pair.difference:
        headline = f"No clear winner: “{ahead.name}” leads “{behind.name}”, {scores}, which could be noise."
    else:
        level = f"at {_accuracy(ahead)} right" if is_whole else f"on {shared}"
        headline = f"No winner: “{ahead.name}” and “{behind.name}” are level {level}."
    if not wins:
        return headline, "They are right on the very same cases."
    verdict = "is more than noise" if pair.is_significant else "is within what chance gives"
    return headline, (
        f"“{ahead.name}” gets {counted(wins, 'case')} right that “{behind.name}” misses, against {losses:,} "
        "the other way. "
        f"The gap of {gap} (95% interval {interval}) {verdict}: exact McNemar {_p_value(pair.p_value)}."
    )


def _habits(variants: Sequence[VariantSummary], *, is_alone: bool) -> Iterator[str]:
    """What an accuracy can hide: a variant that has one answer for everything, or one label in most cases."""
    expected = {name: sum(row.values()) for name, row in variants[0].confusion.items()}
    if sum(map(bool, expected.values())) < 2:
        return
    for variant in variants[:NAMED_VARIANTS]:
        given = [name for name, count in variant.predicted_counts.items() if count]
        if len(given) == 1:
            yield f"{'It' if is_alone else f'“{variant.name}”'} answers “{given[0]}” every time."
    commonest = max(expected, key=expected.__getitem__)
    yield f"Always answering “{commonest}” would get {percent(expected[commonest] / variants[0].scored)}."


def _choice_finding(variants: Sequence[VariantSummary], *, is_alone: bool) -> Finding:
    counts = variants[0].predicted_counts
    name = max(counts, key=counts.__getitem__)

    def share(variant: VariantSummary) -> str:
        return percent(variant.predicted_counts[name] / sum(variant.predicted_counts.values()))

    who = "The model" if is_alone else f"“{variants[0].name}”"
    clauses = [f"{who} chooses “{name}” in {share(variants[0])} of the cases"]
    clauses += [f"“{variant.name}” in {share(variant)}" for variant in variants[1:NAMED_VARIANTS]]
    return Finding(f"{_listed(clauses, 'and')}.", "The study names no right label, so it has no accuracy.")


def _text_finding(variants: Sequence[VariantSummary], *, is_alone: bool) -> Finding:
    surest, *others = sorted(variants, key=lambda variant: variant.mean_perplexity or 0)
    detail = (
        "Perplexity is about how many tokens a model hesitates between at each step. "
        "It does not say whether a text is good or true, and it differs with the tokenizer."
    )
    mean = f"a mean perplexity of {surest.mean_perplexity:,.2f}"
    if not others:
        who = "The model" if is_alone else f"“{surest.name}”"
        return Finding(f"{who} wrote {counted(surest.rows - surest.failed, 'text')}, with {mean}.", detail)
    rest = [f"{one.mean_perplexity:,.2f} for “{one.name}”" for one in others[: NAMED_VARIANTS - 1]]
    return Finding(f"The texts of “{surest.name}” have {mean}, against {_listed(rest, 'and')}.", detail)


def _accuracy(variant: VariantSummary) -> str:
    return percent(variant.correct / variant.scored)


def _points_between(interval: Interval) -> str:
    return " to ".join(f"{round(100 * end, 1) + 0:.1f}".replace("-", "−") for end in interval)


def _p_value(p: float) -> str:
    return ("p < 0.001" if p < 0.001 else f"p = {p:.3f}").replace(" ", "\N{NO-BREAK SPACE}")


def _listed(items: Sequence[str], conjunction: str) -> str:
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}" if len(items) > 1 else "".join(items)
