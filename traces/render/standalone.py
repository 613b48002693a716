"""A page as one file that needs no server: the site's own template, with its styles and modules inlined."""

import base64
import re
from collections.abc import Mapping
from functools import cache

import msgspec
from django.template import Context, Engine
from django.utils.safestring import SafeString

from traces.render.assets import ASSETS_DIR, STATIC_DIR, modules_of, styles


def render_standalone(template: str, page: str, context: Mapping[str, object]) -> str:
    """`template` extends `standalone.html`, and `page` names its module in `static/js/pages/`."""
    inlined = {"styles": _styles(), "import_map": _import_map(page), "module": f"heatmap/pages/{page}.js"}
    engine = Engine(dirs=[str(ASSETS_DIR / "templates")], libraries={"pages": "traces.templatetags.pages"})
    return engine.get_template(template).render(Context({**context, **inlined}, use_l10n=False, use_tz=False))


def script_json(value: object) -> SafeString:
    """JSON that cannot end the script element that holds it."""
    return SafeString(msgspec.json.encode(value).decode().replace("<", "\\u003c"))


@cache
def _styles() -> SafeString:
    css = styles()
    return SafeString(re.sub(r"\.\./(fonts/[\w.-]+)", lambda font: _data_url("font/woff2", font[1]), css))


@cache
def _import_map(page: str) -> dict[str, dict[str, str]]:
    modules = modules_of(page, with_lazy=True)
    return {"imports": {name: _data_url("text/javascript", path) for name, path in modules.items()}}


def _data_url(media_type: str, path: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode((STATIC_DIR / path).read_bytes()).decode()}"
