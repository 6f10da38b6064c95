"""One HTML page, with its data, scripts and styles inside it."""

import base64
import re
from pathlib import Path
from typing import Any

import msgspec

from comove_services.gateway.files import PLOTLY, STATIC

_HERE = Path(__file__).parent
_IMPORT = re.compile(r'from "[./\w]*/([\w-]+\.js)"')


def page(data: dict[str, Any]) -> str:
    modules = [*(STATIC / "shared").glob("*.js"), *(_HERE / "scripts").glob("*.js")]
    parts = {
        "style": (STATIC / "style.css").read_text("utf-8"),
        "plotly": PLOTLY.read_text("utf-8"),
        "modules": _as_json({"imports": {path.name: _as_url(path) for path in sorted(modules)}}),
        "data": _as_json(data),
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda slot: parts[slot[1]], (_HERE / "report.html").read_text("utf-8"))


def _as_json(value: Any) -> str:
    """Escaped so that no name can close the element that holds it."""
    return msgspec.json.encode(value).decode().replace("<", "\\u003c")


def _as_url(module: Path) -> str:
    """Such a module has no folder, so it must import others by their names alone."""
    source = _IMPORT.sub(r'from "\1"', module.read_text("utf-8"))
    return f"data:text/javascript;charset=utf-8;base64,{base64.b64encode(source.encode()).decode()}"
