"""Wraps HTML in a page that loads nothing from a network, and runs no script but its own."""

import base64
import hashlib
from html import escape
from pathlib import Path

_STYLE = Path(__file__).with_name("episode.css")


def document(title: str, body: str, script: str = "", style: str = "", permitted: str = "img-src data:") -> str:
    """Returns a whole page. `permitted` is what its content security policy allows beside its script and style."""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'; {permitted}"
    lines = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        f"<title>{escape(title)}</title>",
        f"<style>\n{_STYLE.read_text(encoding='utf-8')}{style}</style>",
        f"<h1>{escape(title)}</h1>",
        body,
        f"<script>{script}</script>" if script else "",
        "</html>\n",
    ]
    return "\n".join(lines).encode(errors="replace").decode()  # A model can write half a character.
