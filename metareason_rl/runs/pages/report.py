"""An evaluation as one page, on which every figure leads to its episodes."""

import base64
import json
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from metareason_rl.runs import evaluation
from metareason_rl.runs.pages import episode, prose, wording
from metareason_rl.runs.pages.document import document
from rollouts.messages import Picture
from rollouts.trajectory import Group, Trajectory

EMBEDDED_BYTES = 20 << 20
"""Pictures go into the page up to this size, those of wrong episodes first. The rest are read from `pictures/`."""

_HERE = Path(__file__).parent
_FILTERS = {
    "verdict": "Verdict",
    "set": "Set",
    "category": "Category",
    "level": "Level",
    "cause": "Cause of failure",
    "drew": "Drew",
    "construction": "Drew the reference line",
    "claims": "False claim",
    "ending": "Ending",
    "try": "Tools",
}
_FIRST_TRY = {"try": "as usual"}
_MEASURES: dict[str, tuple[str, dict[str, str]]] = {
    "accuracy": ("Accuracy", {"verdict": "right"}),
    "sound_accuracy": ("Right, with no false claim", {"verdict": "right", "claims": "no"}),
    "majority_accuracy": ("Accuracy of the commonest answer", {}),
    "without_tools/accuracy": ("Accuracy with the tools off", {"verdict": "right", "try": "turned off"}),
    "tool_gain": ("Gain from the tools", {}),
    "problems": ("Problems", {}),
    "left_out": ("Proofs left out, for want of a judge", {}),
    "skipped_rows": ("Rows that could not be read", {}),
    "tools_offered": ("Episodes that had tools", {}),
    "tool_use": ("Of those, episodes that drew", {"drew": "yes"}),
    "tool_success": ("Calls that succeeded", {}),
    "undecided": ("Answers that SymPy could not decide", {}),
}
"""The words for each measure, and the filters that show its episodes."""
_MOST_VALUES = 40
"""A table with more rows than this is folded."""


def report(
    facts: Mapping[str, str], metrics: Mapping[str, Any], groups: Sequence[Group], second_tries: Sequence[Group] = ()
) -> str:
    """Returns the page. `second_tries` are the groups that were sampled again with the tools off."""
    listed = [(one, place, False) for group in groups for place, one in enumerate(group.trajectories)]
    listed += [(one, place, True) for group in second_tries for place, one in enumerate(group.trajectories)]
    facets = [_facets(one, is_second if second_tries else None) for one, _, is_second in listed]
    pictures = _embedded([one for one, _, _ in listed])
    rows = [
        _row(one, f"{one.problem.id} #{place + 1}{' without tools' if is_second else ''}", found)
        for (one, place, is_second), found in zip(listed, facets, strict=True)
    ]
    usual = _FIRST_TRY if second_tries else {}
    firsts = [found for found in facets if usual.items() <= found.items()]
    data = json.dumps({"episodes": rows, "pictures": pictures}).replace("<", "\\u003c")
    body = [
        "".join(episode.note(f"{name}: {value}") for name, value in facts.items()),
        f'<div class="tables">{"".join(_measures(metrics, firsts, usual))}{"".join(_breakdowns(firsts, usual))}</div>',
        f'<h2 id="episodes">Episodes</h2><form id="filters">{"".join(_menus(facets))}',
        '<label>Search <input name="search" type="search" placeholder="id or question"></label></form>',
        '<p id="count" class="note" aria-live="polite"></p><div id="list"></div><button id="more">Show more</button>',
        f'<script id="data" type="application/json">{data}</script>',
    ]
    script, style = ((_HERE / f"report.{kind}").read_text(encoding="utf-8") for kind in ("js", "css"))
    return document("Evaluation", "\n".join(body), script, style, "img-src data: file: 'self'")


def _is_right(one: Trajectory) -> bool:
    return one.score.metrics["accuracy"] == 1


def _facets(one: Trajectory, is_second_try: bool | None) -> dict[str, str]:
    """Returns the value that an episode has for each filter that applies to it."""

    def yes_or_no(value: object) -> str | None:
        return None if value is None else "yes" if value else "no"

    problem, was_checked = one.problem, "sound_accuracy" in one.score.metrics
    found = {
        "verdict": "right" if _is_right(one) else "wrong",
        "set": problem.source,
        "category": problem.category,
        "level": problem.level,
        "cause": wording.FAULTS.get(one.score.fault or ""),
        "drew": yes_or_no(any(call.ok for call in one.calls)),
        "construction": yes_or_no(one.metrics.get("construction_match")),
        "claims": yes_or_no(one.score.false_claims if was_checked else None),
        "ending": wording.SHORT_ENDINGS[one.stop_reason],
        "try": None if is_second_try is None else "turned off" if is_second_try else _FIRST_TRY["try"],
    }
    return {name: value for name, value in found.items() if value}


def _row(one: Trajectory, name: str, facets: dict[str, str]) -> dict[str, Any]:
    """Returns an episode for the page's script. Its HTML is compressed, and is unpacked only when it is opened."""
    reference = one.problem.answer
    boxes = [reference] if isinstance(reference, str) else reference
    shown = episode.whole(one, lambda picture: f"pictures/{picture.digest}.png")
    shown += f'<p class="note">Reference: {prose.answer(boxes) if boxes else "a proof"}</p>'
    packed = base64.b64encode(zlib.compress(shown.encode(errors="replace"))).decode()
    return {"name": name, "question": one.problem.question[:300], "facets": facets, "html": packed}


def _embedded(episodes: Sequence[Trajectory]) -> dict[str, str]:
    def pictures_of(one: Trajectory) -> list[Picture]:
        messages = [*one.prompt, *(message for turn in one.turns for message in turn.observation)]
        return [picture for message in messages for picture in message.pictures]

    embedded, room = {}, EMBEDDED_BYTES
    for picture in dict.fromkeys(picture for one in sorted(episodes, key=_is_right) for picture in pictures_of(one)):
        if (room := room - len(picture.png)) < 0:
            break
        embedded[f"pictures/{picture.digest}.png"] = picture.data_url
    return embedded


def _link(text: object, filters: Mapping[str, str]) -> str:
    return f'<a href="#{escape(urlencode({"view": "episodes", **filters}, errors="replace"))}">{escape(str(text))}</a>'


def _measures(metrics: Mapping[str, Any], facets: Sequence[dict[str, str]], usual: dict[str, str]) -> Iterator[str]:
    """Yields a table of measures for each evaluation set."""
    lines = evaluation.readable(metrics)
    for name in dict.fromkeys(found.get("set", "") for found in facets):
        prefix, within = (f"{name}/", {"set": name}) if f"{name}/accuracy" in lines else ("", {})
        passes = [key.removeprefix(prefix) for key in lines if key.startswith(f"{prefix}pass_at_")]
        measures = dict(_MEASURES)
        for key in passes:
            measures[key] = f"Right in one of {key.rpartition('_')[2]} tries", {}
        rows = [
            f"<tr><td>{words}<td>{_link(lines[prefix + key], usual | within | filters)}"
            for key, (words, filters) in measures.items()
            if lines.get(prefix + key, "0") not in ("0", "undefined")
        ]
        caption = escape(name) if prefix else "Results"
        yield f'<table class="measures"><caption>{caption}</caption>{"".join(rows)}</table>'


def _breakdowns(facets: Sequence[dict[str, str]], usual: dict[str, str]) -> Iterator[str]:
    """Yields a table for each filter that tells episodes apart, with the right and the wrong ones of each value."""
    for name, heading in _FILTERS.items():
        verdicts = defaultdict[str, list[bool]](list)
        for found in facets:
            if name in found:
                verdicts[found[name]].append(found["verdict"] == "right")
        if name in ("verdict", "set") or len(verdicts) < (1 if name == "cause" else 2):
            continue
        rows = []
        for value, marks in sorted(verdicts.items()):
            chosen = usual | {name: value}
            cells = [_link(marks.count(False), chosen | {"verdict": "wrong"})]
            if name != "cause":
                cells += [_link(sum(marks), chosen | {"verdict": "right"}), f"{sum(marks) / len(marks):.1%}"]
            rows.append(f"<tr><td>{_link(value, chosen)}<td>{'<td>'.join(cells)}")
        head = f"<tr><th>{heading}<th>Wrong" + ("" if name == "cause" else "<th>Right<th>Accuracy")
        table = f'<table class="breakdown">{head}{"".join(rows)}</table>'
        yield f"<details><summary>{heading}</summary>{table}</details>" if len(rows) > _MOST_VALUES else table


def _menus(facets: Sequence[dict[str, str]]) -> Iterator[str]:
    for name, heading in _FILTERS.items():
        if values := sorted({found[name] for found in facets if name in found}):
            options = "".join(f'<option value="{escape(value)}">{escape(value)}' for value in values)
            yield f'<label>{heading} <select name="{name}"><option value="">any{options}</select></label>'
