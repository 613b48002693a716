"""One HTML file that shows a trace with no server: the site's own template, styles and modules, inlined."""

import base64
import re
from collections.abc import Mapping
from functools import cache

from django.template import Context, Engine
from django.utils.safestring import SafeString

from inference.format.summary import summarize
from inference.format.trace import Trace
from traces.rendering.assets import ASSETS_DIR, STATIC_DIR, modules_of, read_text, stylesheets
from traces.rendering.facts import badges, caption, facts
from traces.rendering.page_trace import PageTrace

BULKY_PARTS = ("candidates", "lens", "attention", "activations")


def offline_html(trace: Trace, title: str, answers: Mapping[str, object] | None = None) -> str:
    """`answers` holds detail that was worked out on demand, by keys such as "attention/?head=3&layer=5"."""
    info = trace.info
    parts = {name: getattr(trace, name) for name in BULKY_PARTS if getattr(trace, name) is not None}
    page = PageTrace(
        None, title, caption(info), "done", info, trace.tokens, len(trace.prompt_tokens), list(parts)
    )
    context = {
        "title": title,
        "trace": trace,
        "facts": facts(info),
        "badges": badges(info),
        "summary": summarize(trace.steps),
        "page_trace": page,
        "inlined": {"parts": parts, "answers": answers or {}},
        "styles": _styles(),
        "import_map": _import_map(),
    }
    engine = Engine(dirs=[str(ASSETS_DIR / "templates")], libraries={"pages": "traces.templatetags.pages"})
    return engine.get_template("traces/offline.html").render(Context(context, use_l10n=False, use_tz=False))


@cache
def _styles() -> SafeString:
    css = "".join(map(read_text, stylesheets()))
    return SafeString(re.sub(r"\.\./(fonts/[\w.-]+)", lambda font: _data_url("font/woff2", font[1]), css))


@cache
def _import_map() -> dict[str, dict[str, str]]:
    modules = modules_of("offline", with_lazy=True)
    return {"imports": {name: _data_url("text/javascript", path) for name, path in modules.items()}}


def _data_url(media_type: str, path: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode((STATIC_DIR / path).read_bytes()).decode()}"
