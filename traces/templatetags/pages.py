"""Tags for every page. The offline file uses them too, so only the asset tags may touch settings."""

import hashlib
from functools import cache

from django import template
from django.templatetags.static import static
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from traces.render import assets, card_text, heat, text
from traces.render.page_trace import PageTrace
from traces.render.schema_notes import SchemaNotes, schema_notes
from traces.render.standalone import script_json
from traces.web.form_errors import failure_with_labels

register = template.Library()
register.filter("printable", text.printable)
register.filter("token_label", text.label)
register.filter("script_json", script_json)
register.filter("with_labels", failure_with_labels)
register.simple_tag(text.runs_html, name="token_text")
register.simple_tag(card_text.card_html, name="card_text")


@register.simple_tag
@cache
def asset(path: str) -> str:
    """A static file's address, which changes with its content, so that an upgrade never mixes versions."""
    return _versioned(static(path), assets.read_text(path))


@register.simple_tag
@cache
def stylesheet() -> str:
    return _versioned(reverse("stylesheet"), assets.styles())


def _versioned(address: str, content: str) -> str:
    return f"{address}?v={hashlib.sha256(content.encode()).hexdigest()[:10]}"


@register.simple_tag(takes_context=True)
def page_script(context: template.Context, page: str) -> SafeString:
    """The import map, and `static/js/pages/<page>.js`, whose imports all start to load at once."""
    imports = {name: asset(path) for name, path in assets.modules_of(page, with_lazy=True).items()}
    eager = assets.modules_of(page, with_lazy=False)
    return format_html(
        '<script type="importmap" nonce="{}">{}</script>{}<script type="module" src="{}"></script>',
        str(context["request"].csp_nonce),
        script_json({"imports": imports}),
        format_html_join("", '<link rel="modulepreload" href="{}">', ([imports[name]] for name in eager)),
        imports[f"heatmap/pages/{page}.js"],
    )


@register.simple_tag
def prefetch_script(page: str) -> SafeString:
    """Have the modules of the page that comes next in the browser's cache."""
    paths = assets.modules_of(page, with_lazy=False).values()
    return format_html_join("", '<link rel="prefetch" href="{}">', ([asset(path)] for path in paths))


@register.simple_tag
def page_data(element_id: str, value: object) -> SafeString:
    return format_html('<script type="application/json" id="{}">{}</script>', element_id, script_json(value))


@register.filter
def number(value: float, digits: int = 2) -> str:
    spelled = f"{value:,.{digits}f}" if abs(value) < 1e9 else f"{value:.2e}"
    return (spelled if spelled.strip("-0.") else spelled.lstrip("-")).replace("-", "−")


@register.inclusion_tag("traces/parts/schema_notes.html", name="schema_notes")
def notes_on_schema(trace: PageTrace) -> dict[str, SchemaNotes]:
    start = trace.window.start if trace.window else 0
    return {"notes": schema_notes([*trace.shown_prompt, *trace.shown_steps], start)}


@register.inclusion_tag("traces/parts/legend.html")
def probability_legend() -> dict[str, list[str]]:
    return {"edges": [*(f"{edge * 100:g}%" for edge in heat.EDGES), ""]}
