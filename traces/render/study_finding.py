"""What a study found, in plain sentences, and what should make a reader doubt it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from urllib.parse import urlencode

from inference.intervals import SIGNIFICANCE, Interval
from inference.studies.summary import LOW_COVERAGE, Comparison, StudySummary, VariantSummary
from traces.render.facts import counted
from traces.render.text import label

NAMED_VARIANTS = 3
NAMED_TOKENS = 3
# Low coverage in fewer of a variant's rows than this is left to the table.
NOTABLE_SHARE = 0.1


@dataclass(frozen=True)
class Finding:
    """`aside` is what the headline's number may hide, and `method` names the statistics behind it."""

    headline: str
    detail: str = ""
    aside: str = ""
    method: str = ""


@dataclass(frozen=True)
class Caveat:
    """`query` is that of the page with the rows in question."""

    lead: str
    text: str
    query: str = ""


def finding(summary: StudySummary, *, is_running: bool = False) -> Finding:
    variants = summary.variants
    if any(variant.scored or (variant.graded and variant.unknown) for variant in variants):
        found = _accuracy_finding(summary, [index for index, one in enumerate(variants) if one.graded])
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
    is_graded = any(variant.graded for variant in variants)

    def outcome(count: int) -> str:
        them = "it" if count == 1 else "them"
        return (
            f"The accuracy counts {them} as not right."
            if is_graded
            else f"The numbers here leave {them} out."
        )

    if failed := sum(variant.failed for variant in variants):
        yield Caveat(f"{counted(failed, 'row')} failed.", outcome(failed), "show=failed")
    if unknown := sum(variant.unknown for variant in variants):
        text = (
            "The server lists only its likeliest few tokens, and too many of the labels were missing from "
            f"that list. {outcome(unknown)}"
        )
        yield Caveat(f"In {counted(unknown, 'row')}, the model’s choice could not be worked out.", text)
    if ungraded := max(variant.ungraded for variant in variants):
        noun = "label" if variants[0].predicted_counts else "answer"
        lead = f"{counted(ungraded, 'case')} {'has' if ungraded == 1 else 'have'} no expected {noun}."
        yield Caveat(lead, f"A case with a blank {noun} is run, but does not count towards accuracy.")
    if unanswered := sum(variant.unanswered for variant in variants):
        text = "The reply lacks what the answer rule looks for, or ended inside its reasoning."
        lead = f"{counted(unanswered, 'row')} {'has' if unanswered == 1 else 'have'} no answer."
        yield Caveat(lead, f"{text} {outcome(unanswered)}" if is_graded else text, "show=unanswered")
    if cut_off := sum(variant.cut_off for variant in variants):
        lacked = "the right answer" if is_graded else "an answer"
        lead = f"{counted(cut_off, 'row')} ran out of tokens without {lacked}."
        text = "Allow more new tokens if it was still to come, or add a stop string if the model ran past it."
        yield Caveat(lead, text, "show=cut" if is_graded else "show=unanswered")
    for index, variant in enumerate(variants):
        ran = variant.rows - variant.failed
        if variant.low_coverage_rows and variant.low_coverage_rows >= NOTABLE_SHARE * ran:
            under = f" under “{variant.name}”" if len(variants) > 1 else ""
            firsts = _listed([f"“{label(token)}”" for token in variant.missed_tokens[:NAMED_TOKENS]], "or")
            advice = (
                f"There, the model would most often write {firsts}. Add such spellings to a label, or reword"
                if firsts
                else "No other token is likelier there, but the rest is spread over very many. Reword"
            )
            text = (
                f"In {variant.low_coverage_rows:,} of {counted(ran, 'case')} all your labels together "
                f"get less than {LOW_COVERAGE:.0%} of the probability. {advice} the prompt so that a label "
                "comes next."
            )
            query = urlencode({"variant": index, "order": "coverage"})
            yield Caveat(f"The model would rather write something else{under}.", text, query)


def percent(share: float) -> str:
    """One decimal, and never a false 0% or 100%."""
    if share in (0, 1):
        return f"{share:.0%}"
    return ">99.9%" if share > 0.9995 else "<0.1%" if share < 0.0005 else f"{share:.1%}"


def _accuracy_finding(summary: StudySummary, graded: list[int]) -> Finding:
    variants, is_alone = summary.variants, len(summary.variants) == 1
    ranked = sorted(graded, key=lambda index: -(variants[index].accuracy or 0))
    in_order = [variants[index] for index in ranked]
    aside = " ".join([*_per_byte(in_order, is_alone=is_alone), *_habits(in_order, is_alone=is_alone)])
    pair = next((one for one in summary.comparisons if {one.a, one.b} == set(ranked[:2])), None)
    if pair is not None:
        headline, detail, method = _compared(variants, pair, ranked[0])
        if len(ranked) > 2:
            detail = f"These are the best two of {len(ranked)} variants. {detail}"
        return Finding(headline + _without_verdict(in_order[:2]), detail, aside, method)
    best = in_order[0]
    low, high = best.accuracy_interval or (0, 1)
    who = "The model" if is_alone else f"“{best.name}”"
    return Finding(
        f"{who} gets {best.correct:,} of {counted(best.graded, 'case')} right: {_accuracy(best)}."
        + _without_verdict([best]),
        f"On cases like these, expect {percent(low)} to {percent(high)} to be right.",
        aside,
        "The range is a 95% confidence interval, by Wilson’s method. More cases make it narrower.",
    )


def _without_verdict(variants: Sequence[VariantSummary]) -> str:
    """A sentence for the headline, since these rows lower an accuracy without being wrong answers."""
    clauses = []
    for one in variants:
        if count := one.graded - one.scored:
            kinds = {"failed": one.failed, "undecided": one.unknown}
            kind = " or ".join(name for name, rows in kinds.items() if rows)
            clauses.append(counted(count, f"{kind} row") + (f" of “{one.name}”" if variants[1:] else ""))
    return f" That counts {_listed(clauses, 'and')} as not right." if clauses else ""


def _per_byte(variants: Sequence[VariantSummary], *, is_alone: bool) -> Iterator[str]:
    shown = [
        percent(one.accuracy_per_byte) + ("" if is_alone else f" for “{one.name}”")
        for one in variants[:NAMED_VARIANTS]
        if one.accuracy_per_byte is not None
    ]
    if shown:
        yield (
            "A short option tends to be likelier than a long one. "
            f"Allowing for length, the accuracy is {_listed(shown, 'and')}."
        )


def _compared(variants: Sequence[VariantSummary], pair: Comparison, best: int) -> tuple[str, str, str]:
    """It goes by the cases that both have run, where the variant with the lower accuracy may be ahead."""
    is_b_ahead = pair.difference > 0 or (pair.difference == 0 and best == pair.b)
    ahead, behind = (variants[index] for index in ((pair.b, pair.a) if is_b_ahead else (pair.a, pair.b)))
    wins, losses = sorted((pair.only_a, pair.only_b), reverse=True)
    low, high = pair.difference_interval
    interval = _points_between((low, high) if is_b_ahead else (-high, -low))
    gap = f"{100 * abs(pair.difference):.1f} percentage points"
    shared = f"the {counted(pair.cases, 'case')} that both have run"
    is_whole = ahead.graded == behind.graded == pair.cases
    scores = f"{_accuracy(ahead)} right against {_accuracy(behind)}" if is_whole else f"by {gap} on {shared}"
    if pair.is_significant:
        headline = f"“{ahead.name}” is better than “{behind.name}”: {scores}."
    elif pair.difference:
        headline = f"No clear winner: “{ahead.name}” leads “{behind.name}”, {scores}, which could be chance."
    else:
        level = f"at {_accuracy(ahead)} right" if is_whole else f"on {shared}"
        headline = f"No winner: “{ahead.name}” and “{behind.name}” are level {level}."
    if not wins:
        return headline, "They are right on the very same cases.", ""
    verdict = "is unlikely to be chance" if pair.is_significant else "could be chance. More cases would tell"
    detail = (
        f"“{ahead.name}” gets {counted(wins, 'case')} right that “{behind.name}” misses, against {losses:,} "
        f"the other way. {'A gap like that' if pair.difference else 'Any gap'} {verdict}."
    )
    method = (
        f"The gap is {gap} (95% interval {interval}). The p-value is how often two equally good variants "
        f"would differ at least this much, and one below {SIGNIFICANCE} counts as a real difference. "
        f"By the exact McNemar test, {_p_value(pair.p_value)}."
    )
    return headline, detail, method


def _habits(variants: Sequence[VariantSummary], *, is_alone: bool) -> Iterator[str]:
    """What an accuracy can hide: a variant that has one answer for everything, or one label in most cases."""
    expected = variants[0].expected_counts
    if sum(map(bool, expected.values())) < 2:
        return
    for variant in variants[:NAMED_VARIANTS]:
        given = [name for name, count in variant.predicted_counts.items() if count]
        if len(given) == 1 and variant.scored > 1 and not variant.unknown:
            yield f"{'It' if is_alone else f'“{variant.name}”'} answers “{given[0]}” every time."
    commonest = max(expected, key=expected.__getitem__)
    yield f"Always answering “{commonest}” would get {percent(expected[commonest] / variants[0].graded)}."


def _choice_finding(variants: Sequence[VariantSummary], *, is_alone: bool) -> Finding:
    counts = variants[0].predicted_counts
    name = max(counts, key=counts.__getitem__)

    def share(variant: VariantSummary) -> str:
        return percent(variant.predicted_counts[name] / sum(variant.predicted_counts.values()))

    who = "The model" if is_alone else f"“{variants[0].name}”"
    clauses = [f"{who} chooses “{name}” in {share(variants[0])} of the cases"]
    clauses += [f"“{variant.name}” in {share(variant)}" for variant in variants[1:NAMED_VARIANTS]]
    return Finding(f"{_listed(clauses, 'and')}.", "No right answers were given, so there is no accuracy.")


def _text_finding(variants: Sequence[VariantSummary], *, is_alone: bool) -> Finding:
    detail = "This says how predictable the texts are to the model, not whether they are good or true."
    method = (
        "A typical token’s probability is the geometric mean over all the texts’ tokens. Perplexity is 1 "
        "divided by it: a perplexity of 4 is like choosing among 4 equally likely tokens at each step."
    )
    texts = counted(sum(one.rows - one.failed for one in variants), "text")
    surest, *others = sorted(variants, key=lambda variant: variant.mean_perplexity or 0)
    typical = f"gives a typical token a probability of {_typical(surest)}"
    if not others:
        who = "the model" if is_alone else f"“{surest.name}”"
        return Finding(f"Over {texts}, {who} {typical}.", detail, method=method)
    if len(surest.same_text_as) < len(others):
        aside = (
            "The variants were measured on different texts or tokens, so their numbers do not say "
            "which is better. To compare them, give every variant the same continuation to score."
        )
        return Finding(
            f"{len(variants)} variants gave {texts}, to be read side by side.", detail, aside, method
        )
    if all(_typical(one) == _typical(surest) for one in others):
        aside = "Equal averages can hide differences at single tokens, which the divergence shows."
        return Finding(f"On the same texts, each variant {typical}.", detail, aside, method)
    rest = [f"{_typical(one)} for “{one.name}”" for one in others[: NAMED_VARIANTS - 1]]
    headline = f"On the same texts, “{surest.name}” {typical}, against {_listed(rest, 'and')}."
    return Finding(headline, detail, method=method)


def _typical(variant: VariantSummary) -> str:
    return percent(1 / (variant.mean_perplexity or 1))


def _accuracy(variant: VariantSummary) -> str:
    return percent(variant.correct / variant.graded)


def _points_between(interval: Interval) -> str:
    """With as many decimals as it takes to show on which side of 0 each end is."""
    digits = next((n for n in range(1, 6) if all(round(100 * end, n) for end in interval)), 6)
    return " to ".join(f"{100 * end:.{digits}f}".replace("-", "−") for end in interval)


def _p_value(p: float) -> str:
    digits = 4 if p < SIGNIFICANCE <= round(p, 3) else 3
    return ("p < 0.001" if p < 0.001 else f"p = {p:.{digits}f}").replace(" ", "\N{NO-BREAK SPACE}")


def _listed(items: Sequence[str], conjunction: str) -> str:
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}" if len(items) > 1 else "".join(items)
