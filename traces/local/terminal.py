"""A trace, and the wait for it, in a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn
from rich.style import Style
from rich.text import Text

from inference.format.summary import summarize
from inference.format.trace import Trace
from traces.local.running import OnProgress
from traces.rendering.facts import caption
from traces.rendering.heat import EDGES, palette
from traces.rendering.text import printable, runs

STAGES = {
    "downloading": "Downloading the model",
    "loading": "Loading the model",
    "generating": "Generating",
    "probing": "Reading the layers",
    "sweeping": "Sweeping",
    "studying": "Running the cases",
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
                for earlier in tasks.values():
                    bar.update(earlier, visible=False)
                tasks[stage] = bar.add_task(escape(STAGES.get(stage, stage)), total=total, count="")
                if bar.disable:
                    console.print(f"{STAGES.get(stage, stage)}...", highlight=False, markup=False)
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
    summary = summarize(trace.steps)
    figures = [printable(caption(trace.info)), f"{len(trace.steps)} tokens"]
    if summary.total_logprob is not None and summary.perplexity is not None:
        figures += [f"log-probability {summary.total_logprob:.2f}", f"perplexity {summary.perplexity:.2f}"]
    console.print(Text(" · ".join(figures), "dim"), soft_wrap=True)


def _heat(level: int | None) -> Style:
    return Style() if level is None else Style(color=palette()[level].ink, bgcolor=palette()[level].fill)
