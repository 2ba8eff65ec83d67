"""Shows episodes as HTML, in one way for the served page, `solution.html` and `report.html`.

| Step | Module |
|---|---|
| LaTeX becomes MathML, which browsers draw with no script | `mathematics` |
| Markdown becomes HTML, and any HTML in it stays text | `prose` |
| A problem, a turn and an ending become blocks | `episode`, `wording` |
| Blocks become a page that needs no network | `document`, `report` |
"""
