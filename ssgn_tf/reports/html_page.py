"""Render self-contained HTML pages, which receive users' text only as JSON."""

import base64
import hashlib
import html
import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path

_TITLE_SEARCH_BYTES = 1024


def render_html(
    title: str, scripts: Sequence[str], data: Mapping[str, object], *, allow_fetch: bool = False
) -> str:
    """Render a page with its style sheet, scripts and data inlined, under a Content Security Policy.

    Args:
        title: The page title.
        scripts: Names of files in `web/`, in execution order. `dom.js` always precedes them.
        data: JSON-serializable values. A script parses a value on demand with `readData(name)`.
        allow_fetch: Whether the scripts may send requests to the page's own origin.

    Returns:
        The HTML document.
    """
    style, script = _read_asset("page.css"), "\n".join(map(_read_asset, ["dom.js", *scripts]))
    policy = [
        "default-src 'none'",
        "img-src data:",
        f"style-src {_compute_hash_source(style)}",
        f"script-src {_compute_hash_source(script)}",
        "base-uri 'none'",
        "form-action 'none'",
    ]
    if allow_fetch:
        policy.append("connect-src 'self'")
    data_blocks = "".join(
        f'<script type="application/json" id="data-{name}">{_escape_json(value)}</script>\n'
        for name, value in data.items()
    )
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{"; ".join(policy)}">
<meta name="viewport" content="width=device-width, initial-scale=1">
{_format_title(title)}
<link rel="icon" href="data:,">
<style>{style}</style>
</head>
<body>
<noscript>This page requires JavaScript.</noscript>
{data_blocks}<script>{script}</script>
</body>
</html>
"""


def has_page_title(path: Path, title: str) -> bool:
    """Return whether the file at `path` is a page that `render_html` rendered with `title`."""
    with path.open("rb") as file:
        head = file.read(_TITLE_SEARCH_BYTES)
    return b"style-src 'sha256-" in head and _format_title(title).encode() in head


def _format_title(title: str) -> str:
    return f"<title>{html.escape(title)}</title>"


def _read_asset(name: str) -> str:
    return (files(__package__) / "web" / name).read_text(encoding="utf-8")


def _compute_hash_source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _escape_json(value: object) -> str:
    """Serialize `value` without a literal `<`, so that no string can close its script element."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
