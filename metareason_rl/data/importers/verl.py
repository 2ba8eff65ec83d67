"""verl's and EasyR1's rows: a chat for a prompt, and instructions on the answer's format that would fight ours."""

import re
from typing import Any

from metareason_rl.data.importers.row import Row
from rollouts.errors import UserError

_OPENING = re.compile(r"(?<=[\s.?。？$])(You|The (reasoning|final)|Let's|Please|Reason|Think|Format|Put|Output|Give)\b")
_INSTRUCTION = re.compile(
    r"</?(think|answer|tool_call)>|\\boxed\s*\{\s*\}|\"####\"|\bstep[ -]by[ -]step\b|\bThink first\b"
    r"|\bFIRST think about the reasoning process\b"
)


def unpack(row: Row) -> Row:
    """Adds the question and the answer to a row in verl's layout. Any other row passes through."""
    fields = row.fields
    if isinstance(fields.get("problem"), str) and "<image>" in fields["problem"]:
        fields["problem"] = _without_instructions(fields["problem"])
    if not isinstance(fields.get("prompt"), list) or "question" in fields:
        return row
    chat = fields.pop("prompt")
    turns = [turn for turn in chat if not isinstance(turn, dict) or turn.get("role") != "system"]
    if len(turns) != 1 or not isinstance(turns[0], dict) or turns[0].get("role") != "user":
        raise UserError(f"{row.where}: the prompt must be one user message, with or without a system message")
    if len(chat) > 1:
        fields["system_prompt"] = "\n".join(_content(turn, row) for turn in chat if turn is not turns[0])
        row.notes.append("the system message is kept as system_prompt, but the policy does not see it")
    # extra_info.question is not used: it often lacks the choices that the prompt gives.
    fields["question"] = _without_instructions(_content(turns[0], row))
    if isinstance(reward := fields.get("reward_model"), dict) and reward.get("ground_truth") is not None:
        if "answer" in fields:
            fields["original_answer"] = fields["answer"]
        fields["answer"] = reward["ground_truth"]
    return row


def _content(turn: dict[str, Any], row: Row) -> str:
    content = turn.get("content")
    if isinstance(content, list) and all(isinstance(part, dict) for part in content):
        if pictures := [part.get("image") or part.get("image_url") for part in content if not part.get("text")]:
            row.fields["images"] = row.fields.get("images") or pictures
        content = "\n".join(str(part["text"]) for part in content if part.get("text"))
    if not isinstance(content, str):
        raise UserError(f"{row.where}: a message of the prompt has no text")
    return content


def _without_instructions(text: str) -> str:
    """Works back from the end, a sentence at a time, and stops at the first that says anything else."""
    text = text.strip()
    for opening in reversed(list(_OPENING.finditer(text, max(0, len(text) - 2000)))):
        sentence = text[opening.start() :]
        if not _INSTRUCTION.search(sentence) or re.search(r"\d|nearest|decimal|[.?\n]\s*[A-Z][a-z]", sentence.strip()):
            break
        text = text[: opening.start()]
    return text
