"""A trace, and the wait for it, in a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn
from rich.style import Style
from rich.table import Table
from rich.text import Text

from inference.format.summary import summarize
from inference.format.trace import Trace
from inference.intervals import Interval
from inference.studies.summary import StudySummary, VariantSummary
from traces.local.runner import OnProgress
from traces.render.facts import caption
from traces.render.heat import EDGES, palette
from traces.render.schema_notes import schema_notes
from traces.render.study_finding import caveats, finding, percent
from traces.render.text import label, printable, runs

STAGES = {
    "downloading": "Downloading the model",
    "loading": "Loading the model",
    "reading": "Reading the prompt",
    "generating": "Generating",
    "probing": "Reading the layers",
    "sweeping": "Sweeping",
    "studying": "Running the cases",
    "retrying": "The server failed; trying again",
}
STUDY_COLUMNS = (
    "Variant",
    "Rows",
    "Accuracy [95%]",
    "No answer",
    "Per byte",
    "Margin [95%]",
    "Coverage",
    "Perplexity",
)
COLUMN_MEANINGS = {
    "Accuracy [95%]": "the share of cases that are right, and the range to expect on cases like these.",
    "Per byte": "the accuracy once each option's length is allowed for.",
    "Margin [95%]": "how far the right label leads its best rival, on average. +2.3 is 10 times as likely.",
    "Coverage": "the probability that the model gives to all the labels together.",
}


@contextmanager
def show_progress(console: Console) -> Iterator[OnProgress]:
    """A bar that goes away afterwards. In a log, a line for each stage. Any text can be a stage."""
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}"),
        BarColumn(),
        TextColumn("{task.fields[count]}"),
    )
    with Progress(
        *columns, TimeElapsedColumn(), console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        tasks: dict[str, TaskID] = {}

        def report(stage: str, done: int, total: int | None) -> None:
            if stage not in tasks:
                tasks[stage] = bar.add_task(escape(STAGES.get(stage, stage)), total=total, count="")
                if bar.disable:
                    console.print(f"{STAGES.get(stage, stage)}...", highlight=False, markup=False)
            for each, task in tasks.items():
                bar.update(task, visible=each == stage)
            bar.update(tasks[stage], completed=done, count=f"{done}/{total}" if total else "")

        yield report


def draw(console: Console, trace: Trace) -> None:
    """Control characters are shown as their pictures, so that no token can steer the terminal."""
    text = Text()
    for run in runs(trace.prompt_tokens, trace.steps):
        marks = Style(bold=run.is_prompt, italic=run.is_special, underline=run.is_forced)
        text.append(
            run.text.replace("\n", "↵\n") if console.is_terminal else run.text, _heat(run.level) + marks
        )
    console.print(text, soft_wrap=True)
    console.print()
    if console.color_system and not console.no_color:
        labels = [*(f" ≥{edge:.1%} ".replace(".0%", "%") for edge in EDGES), " less "]
        console.print(Text.assemble("probability ", *((label, _heat(i)) for i, label in enumerate(labels))))
    for note in schema_notes(trace.steps).overruled:
        chances = (f"{note.chance} under the model", f"{note.chance_among_allowed} among the allowed tokens")
        known = ", ".join(chances[: bool(note.chance) + bool(note.chance_among_allowed)])
        words = f"The schema ruled out “{label(note.wanted)}”. The model wrote “{label(note.written)}”"
        console.print(Text(f"{words}: {known}." if known else f"{words}."), soft_wrap=True)
    summary = summarize(trace.steps)
    figures = [printable(caption(trace.info)), f"{len(trace.steps)} tokens"]
    if summary.total_logprob is not None and summary.perplexity is not None:
        figures += [f"log-probability {summary.total_logprob:.2f}", f"perplexity {summary.perplexity:.2f}"]
    console.print(Text(" · ".join(figures), "dim"), soft_wrap=True)


def draw_study(console: Console, summary: StudySummary) -> None:
    found = finding(summary)
    console.print(Text(printable(found.headline), "bold"))
    for sentences in filter(None, (found.detail, found.aside)):
        console.print(Text(printable(sentences)))
    columns = zip(*map(_figures, summary.variants), strict=True)
    shown = {name: cells for name, cells in zip(STUDY_COLUMNS, columns, strict=True) if any(cells)}
    table = Table(*shown, box=box.SIMPLE_HEAD, pad_edge=False)
    for cells in zip(*shown.values(), strict=True):
        table.add_row(*(Text(printable(cell), overflow="fold") for cell in cells))
    console.print(table)
    meanings = (f"{name}: {text}" for name, text in COLUMN_MEANINGS.items() if name in shown)
    for sentences in filter(None, (*meanings, found.method)):
        console.print(Text(printable(sentences), "dim"))
    for caveat in caveats(summary):
        console.print(Text(printable(f"{caveat.lead} {caveat.text}"), "yellow"))


def _figures(variant: VariantSummary) -> tuple[str, ...]:
    """A cell for each of `STUDY_COLUMNS`, which is empty where the study does not measure it."""

    def spell(value: float | None, interval: Interval | None, as_text: Callable[[float], str]) -> str:
        around = f" [{as_text(interval[0])}, {as_text(interval[1])}]" if interval else ""
        return "" if value is None else as_text(value) + around

    return (
        variant.name,
        f"{variant.rows - variant.failed:,}",
        spell(variant.accuracy, variant.accuracy_interval, percent),
        f"{variant.unanswered:,}" if variant.answered or variant.unanswered else "",
        spell(variant.accuracy_per_byte, None, percent),
        spell(variant.mean_margin, variant.margin_interval, "{:.2f}".format),
        spell(variant.mean_coverage, None, percent),
        spell(None if variant.graded else variant.mean_perplexity, None, "{:,.2f}".format),
    )


def _heat(level: int | None) -> Style:
    return Style() if level is None else Style(color=palette()[level].ink, bgcolor=palette()[level].fill)
