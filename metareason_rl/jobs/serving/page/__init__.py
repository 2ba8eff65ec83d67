"""The page at the server's root: its files, the events that it is sent, and its examples."""

from pathlib import Path

from metareason_rl.runs.pages.document import document


def page() -> str:
    body, script, style = (
        Path(__file__).with_name(f"page.{kind}").read_text(encoding="utf-8") for kind in ("html", "js", "css")
    )
    return document("Solve by drawing", body, script, style, "img-src data:; connect-src 'self'")
