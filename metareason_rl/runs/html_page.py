"""Trajectories as one HTML page that needs no other file. Everything from a user or a model is escaped."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

from rollouts.messages import Message
from rollouts.trajectory import Trajectory

_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 54rem; margin: 2rem auto; padding: 0 1rem; color: #1c1c1c }
article { border-top: 2px solid #ddd; margin-top: 2rem }
section { border-left: 4px solid #ccc; margin: 1rem 0; padding: .1rem 1rem }
section.assistant { border-color: #2b6cb0; background: #f4f8fc }
section.tool { border-color: #c53030 }
h4 { margin: .4rem 0 0; font-size: .75rem; text-transform: uppercase; letter-spacing: .05em; color: #666 }
p { white-space: pre-wrap; overflow-wrap: anywhere; margin: .4rem 0 }
img { min-width: 192px; max-width: min(100%, 400px); margin: .4rem .4rem 0 0; border: 1px solid #ddd }
th, td { text-align: left; padding: .1rem 1.5rem .1rem 0; vertical-align: top; overflow-wrap: anywhere }
th { font-weight: 500; color: #666; white-space: nowrap }
</style>
"""
_SPEAKERS = {"user": "Problem", "assistant": "Reasoner", "tool": "Tool"}


def page(title: str, facts: Mapping[str, object], sections: Mapping[str, Sequence[Trajectory]]) -> str:
    """Returns an HTML page of facts and trajectories. A section with no heading is the page's only one."""
    body = [f"<title>{escape(title)}</title>\n<h1>{escape(title)}</h1>", _table(facts)]
    for heading, trajectories in sections.items():
        if heading and trajectories:
            body.append(f"<h2>{escape(heading)}</h2>")
        body += [_article(trajectory, named=bool(heading)) for trajectory in trajectories]
    return (_HEAD + "\n".join(body) + "\n</html>\n").encode(errors="replace").decode()


def _table(facts: Mapping[str, object]) -> str:
    rows = (f"<tr><th>{escape(key)}</th><td>{escape(str(value))}</td></tr>" for key, value in facts.items() if value)
    return f"<table>{''.join(rows)}</table>"


def _article(trajectory: Trajectory, named: bool) -> str:
    problem = trajectory.problem
    messages = [message for message in trajectory.prompt if message.role != "system"]
    for turn in trajectory.turns:
        messages += [Message("assistant", (turn.text,)), *turn.observation]
    facts = {
        "Reference": problem.answer if isinstance(problem.answer, str) else "; ".join(problem.answer or ["a proof"]),
        "Answer": "; ".join(trajectory.answer) or "none",
        "Ended": trajectory.stop_reason,
        "Path": problem.path and f"{problem.path}: {problem.path_reason}",
    }
    head = f"<h3>{escape(problem.id)}</h3>{_table(facts)}" if named else ""
    return f"<article>{head}{''.join(map(_section, messages))}</article>"


def _section(message: Message) -> str:
    parts: Iterable[str] = (
        f"<p>{escape(part)}</p>" if isinstance(part, str) else f'<img alt="figure" src="{part.data_url}">'
        for part in message.content
    )
    return f'<section class="{message.role}"><h4>{_SPEAKERS.get(message.role, "")}</h4>{"".join(parts)}</section>'
