"""The stylesheets and ES modules that pages are made of, read from the files themselves."""

import re
from functools import cache
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[2]
# The wheel carries templates/ and static/ inside the site package; a checkout has them beside it.
ASSETS_DIR = _ROOT / "heatmap_site" if (_ROOT / "heatmap_site" / "templates").is_dir() else _ROOT
STATIC_DIR = ASSETS_DIR / "static"

# Later sheets build on these, so they come first; the rest follow by name.
_FIRST_SHEETS = ["theme", "swatches", "base", "controls", "heatmaps"]
_STATIC_IMPORT = re.compile(r'^(?:import .*|\} )from "(heatmap/[^"]+)"', re.MULTILINE)
_DYNAMIC_IMPORT = re.compile(r'\bimport\("(heatmap/[^"]+)"\)')


@cache
def styles() -> str:
    """The sheets of static/css/, joined in cascade order."""
    others = sorted(file.stem for file in STATIC_DIR.glob("css/*.css") if file.stem not in _FIRST_SHEETS)
    return "".join(read_text(f"css/{name}.css") for name in _FIRST_SHEETS + others)


@cache
def modules_of(page: str, *, with_lazy: bool) -> dict[str, str]:
    """The import name and the path under static/ of a page's module, and of all that it imports."""
    found: dict[str, str] = {}
    waiting = [f"heatmap/pages/{page}.js"]
    for name in waiting:
        if name not in found:
            found[name] = name.replace("heatmap/", "js/", 1)
            source = read_text(found[name])
            waiting += _STATIC_IMPORT.findall(source) + (_DYNAMIC_IMPORT.findall(source) if with_lazy else [])
    return found


def read_text(path: str) -> str:
    # Formatted and not joined, as pathlib refuses the subclass of str that a template passes.
    return Path(f"{STATIC_DIR}/{path}").read_text(encoding="utf-8")
