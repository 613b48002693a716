"""The picture that a study's link unfurls to: its finding, and each variant's accuracy with its interval."""

from PIL import Image, ImageDraw

from inference.studies.summary import StudySummary, VariantSummary
from traces.render.heat import colour
from traces.render.link_preview import FOOTER, LEFT, PANEL, RIGHT, finish_card, start_card, write_line
from traces.render.study_finding import finding, percent
from traces.render.typefaces import BOLD, SANS, SERIF, Typeface

HEADLINE = Typeface(SERIF, 46)
LINE_HEIGHT = 58
MOST_LINES = 3
ROW_HEIGHT = 56
TRACK = (LEFT + 300, RIGHT - 150)


def study_preview_png(title: str, facts: list[str], summary: StudySummary, *, is_running: bool) -> bytes:
    image = start_card(title)
    write_line(image, (LEFT, 112), " · ".join(facts), RIGHT - LEFT, Typeface(SANS, 24))
    lines = _wrapped(finding(summary, is_running=is_running).headline)
    for place, line in enumerate(lines):
        write_line(image, (LEFT, PANEL[1] + 56 + place * LINE_HEIGHT), line, RIGHT - LEFT, HEADLINE, "ink")
    room = (PANEL[3] - PANEL[1] - 56 - len(lines) * LINE_HEIGHT) // ROW_HEIGHT
    scored = sorted((one for one in summary.variants if one.graded), key=lambda one: -(one.accuracy or 0))[
        :room
    ]
    for place, variant in enumerate(scored):
        _draw_accuracy(image, variant, PANEL[3] - (len(scored) - place) * ROW_HEIGHT)
    if scored:
        write_line(
            image, (LEFT, FOOTER), "Accuracy from 0 to 100%, with its 95% interval", 700, Typeface(SANS, 22)
        )
    return finish_card(image)


def _wrapped(headline: str) -> list[str]:
    """The last line takes all that is left, and is cut when it is written."""
    first, *words = headline.split()
    lines = [first]
    for word in words:
        if len(lines) < MOST_LINES and HEADLINE.length(f"{lines[-1]} {word}") > RIGHT - LEFT:
            lines.append(word)
        else:
            lines[-1] += f" {word}"
    return lines


def _draw_accuracy(image: Image.Image, variant: VariantSummary, middle: int) -> None:
    accuracy, (start, end) = variant.correct / variant.graded, TRACK
    low, high, at = (
        start + share * (end - start) for share in (*(variant.accuracy_interval or (0, 1)), accuracy)
    )
    draw = ImageDraw.Draw(image)
    draw.rounded_rectangle((start, middle - 2, end, middle + 2), 2, colour("line"))
    draw.rectangle((low, middle - 9, high, middle + 9), colour("diff-6"))
    draw.ellipse((at - 13, middle - 13, at + 13, middle + 13), colour("diff-8"), colour("surface"), 3)
    write_line(image, (LEFT, middle), variant.name, start - LEFT - 24, Typeface(SANS, 30), "ink")
    font = Typeface(SANS, 32, BOLD)
    write_line(
        image, (RIGHT - round(font.length(percent(accuracy))), middle), percent(accuracy), 200, font, "ink"
    )
